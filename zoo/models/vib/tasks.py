"""The classifier's tasks, on single texts or on pairs."""

from dataclasses import replace
from itertools import compress
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, ConfigDict, with_config
from typing_extensions import TypedDict

from zoo.errors import ZooError
from zoo.family import Result, Signatures, Task
from zoo.settings import Settings, setting
from zoo.text import Text, TextInput

IN_SCOPE = 0.5  # the lowest `in_scope` at which a model that abstains still answers
SEPARATOR, NO_LABEL, NO_VALUE = ";", "(no label)", "(no value)"  # in plain text


class ClassifyOptions(Settings):
    """The options of `classify`."""

    abstain: bool = setting(False, f"Give no label to a text whose `in_scope` is under {IN_SCOPE}.")


# The input of a model that was trained on pairs of texts. A docstring would enter the API schema.
@with_config(ConfigDict(extra="forbid"))
class Pair(TypedDict):
    text: Text
    text_pair: Text


def _require_pair(item: Any) -> Any:
    if isinstance(item, str):
        raise ValueError('The model was trained on pairs. Give {"text": …, "text_pair": …}.')
    return item


def _reject_pair(item: Any) -> Any:
    if isinstance(item, dict) and "text_pair" in item:
        raise ValueError("The model was trained on single texts, and takes no text_pair.")
    return item


def _call_signature(signature: Any, inputs: list[Any]) -> list[dict[str, Any]]:
    """Call the signature on texts or pairs, and return a dictionary of outputs per input."""
    rows = [{"text": item} if isinstance(item, str) else item for item in inputs]
    outputs = signature(**{name: np.array([row[name] for row in rows], object) for name in rows[0]})
    columns = {name: values.tolist() for name, values in outputs.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _tokens_cut_entry(row: dict[str, Any]) -> Result:
    return {"tokens_cut": row["tokens_cut"]} if row["tokens_cut"] else {}


def _run_classify(
    signatures: Signatures, inputs: list[Any], options: ClassifyOptions
) -> list[Result]:
    def read(row: dict[str, Any]) -> Result:
        if "value" in row:
            if options.abstain:
                raise ZooError("A regressor has no classes, and so cannot abstain.")
            return {"value": row["value"] if row["readable"] else None}
        chances = dict(zip(row["labels"], row["probabilities"], strict=True))
        answers = not options.abstain or row["in_scope"] >= IN_SCOPE
        if "chosen" in row:
            chosen = compress(row["labels"], row["chosen"]) if answers else ()
            answer: Result = {"labels": sorted(chosen, key=chances.__getitem__, reverse=True)}
        else:
            answer = {"label": (row["label"] or None) if answers else None}
        return {**answer, "probabilities": chances, "in_scope": row["in_scope"]}

    return [
        read(row) | _tokens_cut_entry(row)
        for row in _call_signature(signatures["serving_default"], inputs)
    ]


def _run_embed(signatures: Signatures, inputs: list[Any], options: Settings) -> list[Result]:
    return [
        {"embedding": r["embedding"], **_tokens_cut_entry(r)}
        for r in _call_signature(signatures["embed"], inputs)
    ]


def _cut_note(result: Result) -> str:
    """Return the text that tells how many tokens were cut, or "" if none were."""
    return f"\t{result['tokens_cut']} tokens cut" if "tokens_cut" in result else ""


def _format_result(result: Result) -> str:
    if "value" in result:
        if result["value"] is None:
            return NO_VALUE + _cut_note(result)
        return np.format_float_positional(np.float32(result["value"]), trim="-") + _cut_note(result)
    if "labels" in result:
        return (SEPARATOR.join(result["labels"]) or NO_LABEL) + _cut_note(result)
    if result["label"] is None:
        return NO_LABEL + _cut_note(result)
    return f"{result['label']}\t{result['probabilities'][result['label']]:.3f}{_cut_note(result)}"


def _result_cells(result: Result) -> Result:
    if "labels" in result:
        cells = {"predicted_labels": SEPARATOR.join(result["labels"])}
    elif "label" in result:
        label = result["label"]
        cells = {"predicted_label": label, "probability": result["probabilities"].get(label)}
    else:
        cells = {"predicted_value": result["value"]} if "value" in result else dict(result)
    cells["tokens_cut"] = result.get("tokens_cut", 0)
    return cells | ({"in_scope": result["in_scope"]} if "in_scope" in result else {})


CLASSIFY = Task(
    summary="Give a text's label or labels, with their probabilities, or a regressor's value.",
    input=Annotated[TextInput, BeforeValidator(_reject_pair)],
    options=ClassifyOptions,
    run=_run_classify,
    show=_format_result,
    cells=_result_cells,
    examples=[
        "A slow start, but I left the cinema grinning.",
        "Two hours that I will never get back.",
    ],
    max_length=1_000_000,
    batch_rows=64,
    batch_cells=4_000,  # more would not stay in the processor's cache
)

EMBED = replace(
    CLASSIFY,
    summary="Give a text's vector: the mean of its bottleneck.",
    options=Settings,
    run=_run_embed,
    show=lambda result: (
        " ".join(f"{value:.6g}" for value in result["embedding"]) + _cut_note(result)
    ),
)


def adapt(task: Task, config: Any) -> Task:
    """Return `task` changed to take pairs of texts, if the model was trained on pairs."""
    if not config.pairs:
        return task
    return replace(
        task,
        input=Annotated[Pair, BeforeValidator(_require_pair)],
        structured=True,
        examples=[{"text": "A man plays a guitar.", "text_pair": "Someone is making music."}],
        length=lambda pair: len(pair["text"]) + len(pair["text_pair"]),
    )
