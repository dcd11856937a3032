"""A task's inputs, from the command line's arguments or from a file."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.family import Task
from zoo.files import read_lines
from zoo.model import check_input

_OPENS_JSON = re.compile(r'\s*(\{\s*"|\[\s*["{])')  # and not "[laughs] well"


def typed_inputs(task: Task, texts: Sequence[str]) -> list[Any]:
    return [_input(task, text, f"TEXT {number}") for number, text in enumerate(texts, 1)]


def read_inputs(task: Task, path: Path, encoding: str) -> Iterator[Any]:
    is_json = path.suffix.lower() == ".jsonl"
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip() or not is_json:
            yield _input(task, line, f"{path}, line {number}", is_json)


def _input(task: Task, text: str, where: str, is_json: bool = False) -> Any:
    if not (is_json or (task.structured and _OPENS_JSON.match(text))):
        return check_input(task, text, where)
    try:
        item = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{where} is not JSON: {error}.") from None
    return check_input(task, item, where)
