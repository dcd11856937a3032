"""Each family at a tiny size. A new family adds its entry, and the contract suite covers it."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
DATA = ROOT / "tests" / "data"
CHECKPOINT = DATA / "tiny-gpt2"  # of random weights, in Hugging Face's layout
BERT = DATA / "tiny-bert"  # likewise


@dataclass(frozen=True)
class Tiny:
    data: Path
    settings: dict
    inputs: list  # of different lengths
    empty: object
    overfitted: float  # what the task's metric reaches on the training data itself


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
    "seq2seq": Tiny(
        data=EXAMPLES / "seq2seq.csv",
        settings={
            "units": 32,
            "embedding_dim": 16,
            "dropout": 0.0,
            "learning_rate": 0.02,
            "epochs": 3,
            "min_epoch_steps": 130,
            "schedule": "cosine",
        },
        inputs=["Pedro", "Q", "Annabel Ø. Skarsgård"],
        empty="",
        overfitted=0.5,
    ),
    "lstm-lm": Tiny(
        data=EXAMPLES / "lstm-lm.txt",
        settings={
            "units": 40,
            "embedding_dim": 32,
            "dropout": 0.0,
            "batch_size": 4,
            "bptt": 12,
            "softmax_samples": 60,
            "min_count": 1,
            "weight_decay": 0.0,
            "learning_rate": 0.03,
            "epochs": 3,
            "min_epoch_steps": 100,
        },
        inputs=["Rain will spread from", "Fog", "Winds will ease, zzz.\nTonight will be cold and"],
        empty="",
        overfitted=2.0,
    ),
    "gpt2": Tiny(
        data=EXAMPLES / "gpt2.txt",
        settings={
            "base": str(CHECKPOINT),
            "block_size": 64,
            "softmax_samples": 150,
            "learning_rate": 0.01,
            "epochs": 2,
            "min_epoch_steps": 100,
        },
        inputs=["Version 1.3 adds", "V", "Version ", "Version 9 fixes 你\n\nand"],
        empty="",
        overfitted=60.0,  # of 400 tokens. A random base ties what it learns to a block's positions
    ),
    "turngpt": Tiny(
        data=EXAMPLES / "turngpt.jsonl",
        settings={
            "base": str(CHECKPOINT),
            "pretrained": False,
            "hidden_dim": 48,
            "window": 96,
            "skip_tokens": 4,
            "batch_size": 4,
            "softmax_samples": 100,
            "shift_weight": 1.0,
            "learning_rate": 0.005,
            "epochs": 2,
            "min_epoch_steps": 200,
        },
        inputs=["Hello, bike repairs.", "Hi", {"turns": ["How can I help?", "Is my bike"] * 5}],
        empty={"turns": []},
        overfitted=0.95,
    ),
    "vib": Tiny(
        data=EXAMPLES / "vib.csv",
        settings={
            "base": str(BERT),
            "lora_rank": 4,
            "learning_rate": 0.004,
            "epochs": 3,
            "min_epoch_steps": 60,
        },
        inputs=["Where is my parcel?", "Hi", "I was charged twice, 你好. " * 20],
        empty="",
        overfitted=0.95,
    ),
}
