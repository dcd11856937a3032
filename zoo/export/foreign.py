"""Exports in other libraries' formats, which each family declares in `Family.formats`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from zoo.errors import ZooError
from zoo.export.homes import new_folder
from zoo.family import Family, ForeignFormat
from zoo.storage.notices import write_notices

if TYPE_CHECKING:
    from zoo.storage.folder import ModelFolder


def find_format(family: Family, name: str) -> ForeignFormat:
    """Return the family's format called `name`, or raise a ZooError that lists its formats."""
    if name not in family.formats:
        raise ZooError(
            f"A {family.name} model cannot be converted for {name}. "
            f"Its export formats: {', '.join(['savedmodel', 'onnx', *family.formats])}."
        )
    return family.formats[name]


def export(folder: ModelFolder, name: str, directory: Path) -> None:
    """Write the model in the format `name` to a new or empty `directory`, whole or not at all."""
    chosen = find_format(folder.spec.family, name)
    with new_folder(directory) as scratch:
        chosen.save(chosen.convert(folder.spec, folder.network()), scratch)
        write_notices(scratch, folder.spec, folder.manifest.data)
