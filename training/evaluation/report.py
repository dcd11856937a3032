"""The results of evaluating and explaining a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo.io.files import write_atomically
from zoo.storage.manifest import MetricValue


@dataclass(frozen=True)
class Report:
    """The result of `training.evaluate`: metrics by name, detail rows and pictures to draw."""

    values: dict[str, MetricValue]
    details: list[dict[str, Any]] = field(default_factory=list)  # errors, or a row for each class
    pictures: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)  # by file name

    def draw(self, folder: Path) -> list[Path]:
        """Write the report's pictures into `folder`, and return their paths."""
        for name, draw in self.pictures.items():
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, draw())
        return [folder / name for name in self.pictures]


@dataclass(frozen=True)
class Explanation:
    """The values, PNG plots and CSV tables of one analysis by `zoo explain`."""

    values: dict[str, Any]
    pictures: dict[str, bytes]  # by file name
    tables: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)  # likewise
