"""What a call to a model costs: its time chooses its queue, and its memory may refuse it."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from flask import abort

from zoo import ZooError
from zoo.decoding.task import prompt_length, prompt_tokens
from zoo.family import Signatures, Task
from zoo.settings import Settings

STEP_COST = 16  # writing a token, or starting a row, takes as long as reading this many characters


def width_of(options: Mapping[str, Any]) -> int:
    return max(options.get("num_beams", 1), options.get("num_return_sequences", 1))


def estimate_cost(task: Task, rows: int, size: int, options: Settings) -> float:
    """Roughly how long a call takes, as a number of characters to read."""
    usual, allowed = task.max_request(task.options.model_construct()), task.max_request(options)
    # Options that lower the limit make each character dearer in proportion.
    reading = size * (usual / allowed if allowed < usual < math.inf else 1)
    values = dict(options)
    listed = sum(sum(map(len, value)) for value in values.values() if isinstance(value, list))
    steps = rows * (1 + values.get("max_new_tokens", 0) * width_of(values))
    return reading + listed + STEP_COST * steps


class LimitedSignatures(Signatures):
    """A model's signatures, which refuse a call that holds more than a task's `batch_tokens`."""

    def __init__(self, signatures: Signatures, task: Task) -> None:
        self.signatures, self.task = signatures, task

    def __iter__(self) -> Iterator[str]:
        return iter(self.signatures)

    def __len__(self) -> int:
        return len(self.signatures)

    def __getitem__(self, name: str) -> Callable[..., dict[str, Any]]:
        signature = self.signatures[name]

        def checked(**inputs: Any) -> dict[str, Any]:
            self._check(inputs)
            return signature(**inputs)

        return signature if name == "encode" or self.task.batch_tokens is None else checked

    def _check(self, inputs: dict[str, Any]) -> None:
        most = self.task.batch_tokens
        assert most
        options = dict(self.task.options.model_construct())
        for name in inputs.keys() & {"num_beams", "num_return_sequences", "max_new_tokens"}:
            options[name] = int(inputs[name].numpy().max())
        rows, width = len(next(iter(inputs.values()))), width_of(options)
        new = options.get("max_new_tokens", 0)
        if "search_tokens" in inputs:  # a generator's later parts, whose shapes the client chooses
            per_slot = (
                v for k, v in inputs.items() if k.startswith(("search_", "state_", "logits"))
            )
            if len({value.shape[1] for value in per_slot}) > 1:
                raise ZooError("The inputs' shapes do not fit each other.")
            _, width, new = inputs["search_tokens"].shape
            if rows * width > self.task.batch_rows:
                raise ZooError(f"A search can have at most {self.task.batch_rows} sequences.")
        length = new if self.task.caches_new_tokens else 0
        if "text" in inputs:
            if new and rows * width == 1:  # the model's own limits cover a single sequence
                return
            room = most // max(rows * width, 1) - length
            length += prompt_tokens(self.signatures, inputs["text"], room)
        else:
            length += prompt_length(inputs)
        if rows * width * length > most:
            abort(
                413,
                f"This call would hold {rows * width:,} sequences of {length:,} tokens, and the "
                f"limit is {most:,} tokens in all. Ask for shorter texts, or for fewer at once.",
            )
