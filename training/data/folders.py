"""Listing the data files in a folder."""

import re
from pathlib import Path

from zoo.errors import ZooError
from zoo.notes import abbreviate, note
from zoo.storage.folder import WEIGHTS

# These match files that file managers and Office leave behind, and files that describe the data.
_JUNK = re.compile(r"\..*|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini", re.IGNORECASE)
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e|copying)(\.\w+)?", re.IGNORECASE)
# Any of these marks a folder that Text Zoo wrote: a run, a search, a model or an export.
_OUTPUTS = ("checkpoints/run.json", "checkpoints/search.json", WEIGHTS, "saved_model.pb")


def files_in(folder: Path) -> list[Path]:
    """List the data files at any depth, in natural order: part2 before part10.

    Hidden files, READMEs, licences and folders that hold a model or a run are left out.
    """
    found = _walk(folder, set())
    if about := [path.name for path in found if _DOCUMENTATION.fullmatch(path.name)]:
        note(str(folder), f"left out {abbreviate(about)}.")
    if not (files := [path for path in found if not _DOCUMENTATION.fullmatch(path.name)]):
        raise ZooError(f"The folder {folder} holds no files.")
    note(str(folder), f"reading {abbreviate([path.relative_to(folder) for path in files])}.")
    return files


def _walk(folder: Path, seen: set[Path]) -> list[Path]:
    """List files recursively, skipping junk, Text Zoo's outputs and folders already `seen`."""
    seen.add(folder.resolve())  # a link may lead back
    found = []
    for path in sorted(folder.iterdir(), key=_natural_sort_key):
        if _JUNK.fullmatch(path.name) or path.resolve() in seen:
            continue
        if any((path / name).exists() for name in _OUTPUTS):
            note(str(folder), f"left out {path.name}, which holds a model or a run.")
        else:
            found += _walk(path, seen) if path.is_dir() else [path]
    return found


def _natural_sort_key(path: Path) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.name), path.name
