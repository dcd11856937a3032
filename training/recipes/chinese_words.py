"""The word lists that both Chinese segmenters are built with."""

from pathlib import Path

from training.recipes import published
from zoo.storage.manifest import DataCredit

CREDITS = [
    DataCredit(
        name="jieba 0.42.1 word list",
        makers="Sun Junyi",
        terms="MIT",
        note="From <https://github.com/fxsjy/jieba>.",
    ),
    DataCredit(
        name="THUOCL, the Tsinghua Open Chinese Lexicon",
        makers="THUNLP, Tsinghua University",
        terms="MIT",
        note="From <https://github.com/thunlp/THUOCL>, without its lines of verse.",
    ),
]


def thuocl_files(folder: Path) -> list[Path]:
    """List THUOCL's files at any depth in `folder`, except that of verse, which has no words."""
    return [path for path in published.files(folder, "THUOCL_*.txt") if "poem" not in path.name]
