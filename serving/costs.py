"""The cost of a model call: its estimated time picks its queue, and its memory is limited."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from flask import abort

from zoo import ZooError
from zoo.decoding.task import prompt_length, prompt_tokens
from zoo.family import Signatures, Task
from zoo.settings import Settings

STEP_COST = 16  # writing a token, or starting a row, takes as long as reading this many characters


def sequences_per_input(options: Mapping[str, Any]) -> int:
    """Return how many sequences generation keeps for each input: beams or returned sequences."""
    return max(options.get("num_beams", 1), options.get("num_return_sequences", 1))


def estimate_cost(task: Task, rows: int, size: int, options: Settings) -> float:
    """Estimate the time for `rows` inputs of total length `size`, in units of one character."""
    usual, allowed = task.max_request(task.options.model_construct()), task.max_request(options)
    # Options that lower the limit make each character costlier in proportion.
    reading = size * (usual / allowed if allowed < usual < math.inf else 1)
    values = dict(options)
    given = (values[name] for name in options.model_fields_set)  # a default is prepared only once
    list_option_size = sum(sum(map(len, value)) for value in given if isinstance(value, list))
    steps = rows * (1 + values.get("max_new_tokens", 0) * sequences_per_input(values))
    return reading + list_option_size + STEP_COST * steps


class LimitedSignatures(Signatures):
    """Wraps a model's signatures to refuse calls that exceed the task's `batch_tokens`."""

    def __init__(self, signatures: Signatures, task: Task) -> None:
        self.signatures, self.task = signatures, task

    def __iter__(self) -> Iterator[str]:
        return iter(self.signatures)

    def __len__(self) -> int:
        return len(self.signatures)

    def __getitem__(self, name: str) -> Callable[..., dict[str, Any]]:
        signature = self.signatures[name]

        def checked(**inputs: Any) -> dict[str, Any]:
            self._check_token_limit(inputs)
            return signature(**inputs)

        return signature if name == "encode" or self.task.batch_tokens is None else checked

    def _check_token_limit(self, inputs: dict[str, Any]) -> None:
        """Refuse the inputs if sequences times tokens would exceed the task's `batch_tokens`."""
        limit = self.task.batch_tokens
        assert limit
        options = dict(self.task.options.model_construct())
        for name in inputs.keys() & {"num_beams", "num_return_sequences", "max_new_tokens"}:
            options[name] = int(inputs[name].max())
        rows, width = len(next(iter(inputs.values()))), sequences_per_input(options)
        new = options.get("max_new_tokens", 0)
        if "search_tokens" in inputs:  # in a later decoding step, the client chooses the shapes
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
            room = limit // max(rows * width, 1) - length
            length += prompt_tokens(self.signatures, inputs["text"], room)
        else:
            length += prompt_length(inputs)
        if rows * width * length > limit:
            abort(
                413,
                f"This call would hold {rows * width:,} sequences of {length:,} tokens, and the "
                f"limit is {limit:,} tokens in all. Ask for shorter texts, or for fewer at once.",
            )
