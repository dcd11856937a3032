"""Exports in other libraries' formats, which each family declares in `Family.formats`."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.errors import ZooError
from zoo.family import Family, ForeignFormat
from zoo.io.files import reporting_full_disk, scratch_beside
from zoo.storage.notices import write_notices

if TYPE_CHECKING:
    from zoo.storage.folder import ModelFolder


def find_format(family: Family, name: str) -> ForeignFormat:
    """Return the family's format called `name`, or raise a ZooError that lists its formats."""
    if name not in family.formats:
        raise ZooError(
            f"A {family.name} model cannot be converted for {name}. "
            f"Its export formats: {', '.join(['savedmodel', *family.formats])}."
        )
    return family.formats[name]


def export(folder: ModelFolder, name: str, directory: Path) -> None:
    """Write the model in the format `name` to a new or empty `directory`, whole or not at all."""
    chosen, target = find_format(folder.spec.family, name), directory.resolve()
    if target.exists() and any(target.iterdir()):
        raise ZooError(f"{directory} is not empty. Give --to a new or empty folder.")
    converted, scratch = chosen.convert(folder.spec, folder.network()), scratch_beside(target)
    try:
        with reporting_full_disk(directory):
            scratch.mkdir(parents=True)
            chosen.save(converted, scratch)
            write_notices(scratch, folder.spec)
            scratch.rename(target)  # which fails if the folder has gained files meanwhile
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
