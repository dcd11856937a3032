"""The notices that must accompany other people's data in a model folder or an export."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from zoo.io.files import write_atomically
from zoo.storage.manifest import DataCredit

if TYPE_CHECKING:
    from zoo.family import ModelSpec

NOTICES = "THIRD_PARTY_NOTICES.txt"


class Notice(NamedTuple):
    """An attribution for third-party material, with the file that holds its licence."""

    attribution: str  # what the model holds, whose it is, and how it was changed
    license_file: str  # in zoo/storage/licenses/


# An export holds its base's weights. These are the bases of the defaults and the shipped models.
BASES = {
    "hf://distilbert/distilgpt2": Notice(
        "This model is adapted from DistilGPT2, by Hugging Face.\n"
        "https://huggingface.co/distilbert/distilgpt2",
        "apache-2.0.txt",
    ),
    "hf://google-bert/bert-base-chinese": Notice(
        "This model is adapted from BERT-Base Chinese, by Google.\n"
        "https://huggingface.co/google-bert/bert-base-chinese",
        "apache-2.0.txt",
    ),
    "hf://intfloat/e5-small-v2": Notice(
        "This model is adapted from E5-small-v2, by Microsoft.\n"
        "https://github.com/microsoft/unilm/tree/master/e5",
        "e5.txt",
    ),
    **{
        f"hf://sentence-transformers/{name}": Notice(
            f"This model is adapted from {name}, by the Sentence Transformers project.\n"
            f"https://huggingface.co/sentence-transformers/{name}",
            "apache-2.0.txt",
        )
        for name in (
            "all-mpnet-base-v2",
            "all-MiniLM-L6-v2",
            "paraphrase-multilingual-MiniLM-L12-v2",
        )
    },
}

# Training data whose licence must go with a model that learnt from it, by its name on the card.
DATA = {
    "The CMU Pronouncing Dictionary": Notice(
        "This model learnt from the CMU Pronouncing Dictionary.\n"
        "https://github.com/cmusphinx/cmudict",
        "cmudict.txt",
    ),
}


def render_notices(spec: ModelSpec, data: Iterable[DataCredit]) -> str:
    """Return each attribution with its licence's text, or "" if the model needs none."""
    notices = list(spec.family.notices(spec))
    if spec.base and spec.base.name in BASES:
        notices.append(BASES[spec.base.name])
    notices += [DATA[credit.name] for credit in data if credit.name in DATA]
    licenses = resources.files("zoo.storage") / "licenses"
    return "\n".join(
        f"{'=' * 80}\n{attribution}\n\n{(licenses / name).read_text(encoding='utf-8')}"
        for attribution, name in notices
    )


def write_notices(directory: Path, spec: ModelSpec, data: Iterable[DataCredit]) -> None:
    """Write the model's third-party notices in `directory`, or remove the file if it has none."""
    if text := render_notices(spec, data):
        write_atomically(directory / NOTICES, text.encode())
    else:
        (directory / NOTICES).unlink(missing_ok=True)  # a model that was here before may have one
