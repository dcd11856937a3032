"""A task's inputs, from the command line's arguments or from a file."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from zoo.errors import ZooError
from zoo.family import Task
from zoo.files import Lines, kind_of
from zoo.model import check_input
from zoo.tables import json_values

_OPENS_JSON = re.compile(r'\s*(\{\s*"|\[\s*["{])')  # and not "[laughs] well"


def typed_inputs(task: Task, texts: Sequence[str]) -> list[Any]:
    return [typed_input(task, text, f"TEXT {number}") for number, text in enumerate(texts, 1)]


def read_inputs(task: Task, lines: Lines) -> Iterator[Any]:
    if kind_of(lines.path) in json_values.KINDS:
        unit, values = json_values.read_values(lines.path, lines)
        return (check_input(task, item, f"{lines.path}, {unit} {n}") for n, item in values)
    return (typed_input(task, line, f"{lines.path}, line {n}") for n, line in enumerate(lines, 1))


def typed_input(task: Task, text: str, where: str) -> Any:
    if not (task.structured and _OPENS_JSON.match(text)):
        return check_input(task, text, where)
    try:
        item = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{where} is not JSON: {error}.") from None
    return check_input(task, item, where)
