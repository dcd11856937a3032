"""model.json: what a model is, what it learnt from and how well it does."""

from typing import Any

from pydantic import BaseModel

FORMAT_VERSION = 1

Figure = float | int | str | None  # a measure, a count or a unit


class Base(BaseModel):
    """The checkpoint on which the folder's own weights were trained."""

    name: str
    revision: str
    sha256: str  # of its weights' files


class DataCredit(BaseModel):
    name: str
    makers: str = ""
    terms: str = "not stated"
    note: str = ""


class Measurement(BaseModel):
    data: str
    method: str
    values: dict[str, Figure]


class About(BaseModel):
    """The parts of a model card that only its maker can write."""

    summary: str = ""
    terms: str = ""  # the data's terms in a few words, for `zoo list`
    data: list[DataCredit] = []
    limits: list[str] = []
    recipe: str = ""


class Manifest(About):
    format_version: int = FORMAT_VERSION
    family: str
    config: dict[str, Any]
    assets: list[str]
    base: Base | None = None
    needs_tensorflow_text: bool = False
    metrics: list[Measurement] = []  # the first is the headline
