"""The classifier's benchmark data sets, as samples of the files under DATA."""

import random
from pathlib import Path
from typing import NamedTuple

from training.data.readers.labelled import Labelled, read_labelled
from zoo.io.files import read_lines
from zoo.models.vib.config import VibConfig

ALL = 10**9


class DataSet(NamedTuple):
    """A training file and its test files, and how many examples to sample from them."""

    train: str
    tests: dict[str, str]  # by what is added to the data set's name
    examples: int = ALL  # validation included
    test_examples: int = ALL
    out_of_scope: str | None = None

    def read(self, data: Path, seed: int) -> tuple[list[Labelled], dict[str, list[Labelled]]]:
        """Return the training examples for `seed`, and each test set."""
        tests = {
            name: _sample(data / path, self.test_examples, 0) for name, path in self.tests.items()
        }
        if self.out_of_scope:
            lines = read_lines(data / self.out_of_scope)
            tests[""] += [Labelled(line, None, "out_of_scope") for line in lines if line.strip()]
        return _sample(data / self.train, self.examples, seed), tests


def _sample(path: Path, size: int, seed: int) -> list[Labelled]:
    examples = read_labelled(path, "utf-8", VibConfig())
    return (
        examples if size == ALL else random.Random(seed).sample(examples, min(size, len(examples)))
    )


def _in(folder: str, train: str, test: str, examples: int = ALL, tests: int = ALL) -> DataSet:
    folder = f"classification/{folder}"
    return DataSet(f"{folder}/{train}", {"": f"{folder}/{test}"}, examples, tests)


HWU = _in("hwu64", "train_10.csv", "test.csv")
CLINC = _in("clinc150", "train_10.csv", "test.csv")._replace(
    out_of_scope="classification/clinc150/out_of_scope_test.txt"
)
TREC = _in("trec", "train.tsv", "test.tsv", 500)
FEW_SHOT = {
    "HWU64": HWU,
    "CLINC150": CLINC,
    "NLU++ hotels": _in("nlupp-hotels", "train.jsonl", "test.jsonl"),
    "xSID German": _in("xsid", "de_train.csv", "de_test.csv"),
    "xSID Chinese": _in("xsid", "zh_train.csv", "zh_test.csv"),
    "TREC-500": TREC,
    "SST-2-500": _in("sst2", "train.tsv", "dev.tsv", 500),
}

_SNLI = "classification/snli/train_sample.tsv"
_INFERENCE = {
    "": "classification/snli/test.tsv",
    ", on SICK": "classification/sick/SICK_test_annotated.txt",
}
PAPER = {
    "IMDB 200": DataSet("imdb/train.csv", {"": "imdb/test.csv"}, 200, 500),
    "SNLI 200": DataSet(_SNLI, _INFERENCE, 200, 1000),
    "SNLI 1,000": DataSet(_SNLI, _INFERENCE, 1000, 1000),
    "MRPC 1,000": _in("mrpc", "train.tsv", "test.tsv", 1000, 1000),
    "RTE 1,000": _in("rte", "train.tsv", "dev.tsv", 1000, 1000),
    "STS-B 1,000": _in("stsb", "train.tsv", "test.tsv", 1000, 1000),
}
