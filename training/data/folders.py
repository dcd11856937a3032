"""A folder of files as data."""

import re
from pathlib import Path

from zoo.errors import ZooError
from zoo.notes import abbreviate, note
from zoo.storage.folder import WEIGHTS

# What file managers and Office leave behind, and what describes data without being any.
_LITTER = re.compile(r"\..*|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini", re.IGNORECASE)
_ABOUT = re.compile(r"(readme|licen[cs]e|copying)(\.\w+)?", re.IGNORECASE)
# Any of these marks a folder that Text Zoo wrote: a run, a search, a model or an export.
_OUTPUTS = ("checkpoints/run.json", "checkpoints/search.json", WEIGHTS, "saved_model.pb")


def files_in(folder: Path) -> list[Path]:
    """At any depth, in the order that a person would list them: part2 before part10."""
    found = _walk(folder, set())
    if about := [path.name for path in found if _ABOUT.fullmatch(path.name)]:
        note(str(folder), f"left out {abbreviate(about)}.")
    if not (files := [path for path in found if not _ABOUT.fullmatch(path.name)]):
        raise ZooError(f"The folder {folder} holds no files.")
    note(str(folder), f"reading {abbreviate([path.relative_to(folder) for path in files])}.")
    return files


def _walk(folder: Path, seen: set[Path]) -> list[Path]:
    seen.add(folder.resolve())  # a link may lead back
    found = []
    for path in sorted(folder.iterdir(), key=_by_number):
        if _LITTER.fullmatch(path.name) or path.resolve() in seen:
            continue
        if any((path / name).exists() for name in _OUTPUTS):
            note(str(folder), f"left out {path.name}, which holds a model or a run.")
        else:
            found += _walk(path, seen) if path.is_dir() else [path]
    return found


def _by_number(path: Path) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.name), path.name
