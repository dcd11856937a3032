"""Each family at a tiny size. A new family adds its entry, and the contract suite covers it."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
DATA = ROOT / "tests" / "data"


@dataclass(frozen=True)
class Tiny:
    data: Path
    settings: dict
    inputs: list  # of different lengths
    empty: object
    overfitted: float  # what the curriculum's metric reaches on the training data itself


TINY = {
    "segmenter": Tiny(
        data=EXAMPLES / "segmenter.txt",
        settings={
            "units": 16,
            "char_dim": 16,
            "bigram_dim": 8,
            "word_list": DATA / "word_list.txt",
            "learning_rate": 0.03,
            "epochs": 3,
            "min_epoch_steps": 20,
        },
        inputs=["我想喝一杯燕麦拿铁", "好", "磨豆机的刀盘该换了，请用 iPhone15 下单。" * 12],
        empty="",
        overfitted=0.99,
    ),
}
