"""model.json: what a model is, what it learnt from and how well it does."""

import os
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer

FORMAT_VERSION = 1

MetricValue = float | int | str | None  # a measure, a count or a unit


def without_directories(name: str) -> str:
    """Reduce a folder's path to its last part. Addresses and preset names stay as they are."""
    return name if "://" in name else os.path.basename(os.path.abspath(name)) or name


# A model folder gets shared, so it must not record where its maker keeps the base.
BaseName = Annotated[str, PlainSerializer(without_directories, when_used="json")]


class Base(BaseModel):
    """The checkpoint on which the folder's own weights were trained."""

    name: BaseName
    revision: str
    sha256: str  # of its weights' files

    @property
    def is_local(self) -> bool:
        """Return whether the base is a local folder, whose revision is the start of its digest."""
        return self.revision == self.sha256[:12]


class DataCredit(BaseModel):
    """A data set that the model learnt from, with its makers and terms of use."""

    name: str
    makers: str = ""
    terms: str = "not stated"
    note: str = ""


class Measurement(BaseModel):
    """The metrics measured on one data set, and how they were measured."""

    data: str
    method: str
    values: dict[str, MetricValue]


class CardText(BaseModel):
    """The parts of a model card that only its maker can write."""

    summary: str = ""
    terms: str = ""  # the data's terms in a few words, for `zoo list`
    data: list[DataCredit] = []
    limits: list[str] = []
    recipe: str = ""


class Manifest(CardText):
    """The contents of a model folder's model.json."""

    format_version: int = FORMAT_VERSION
    family: str
    config: dict[str, Any]
    assets: list[str]
    base: Base | None = None
    needs_tensorflow_text: bool = False
    metrics: list[Measurement] = []  # the first is the headline
