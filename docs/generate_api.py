"""Prints docs/api.md from the docstrings of the public Python names.

The source is read without being imported, so the integrations' frameworks need not be installed.
"""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

from zoo.storage.card import table

ROOT = Path(__file__).parent.parent

INTRODUCTION = """\
# Python API

`make docs` generates this page from the docstrings. The options of each task and the training
settings are in [Settings](settings.md)."""

# The names under each heading. A class is followed by those of its members that are for users.
PUBLIC = {
    "Predicting": [
        "zoo.load",
        "zoo.Model predict stream on network preprocess save export_path to_keras_nlp",
        "zoo.build",
        "zoo.ZooError",
    ],
    "Training": [
        "training.fit",
        "training.evaluate",
        "training.explain",
        "training.tune",
        "training.Range",
    ],
    "Your own Keras code": [
        "training.create",
        "training.dataset",
        "training.callbacks.TaskMetrics",
        "training.callbacks.SamplePredictions",
        "training.callbacks.Curves",
        "zoo.models.vib.bottleneck.InformationBottleneck",
    ],
    "Serving": ["serving.create_app"],
    "Voice agents": [
        "zoo.integrations.Endpointer speech_started speech_stopped expect_transcript "
        "add_transcript next_turn",
        "zoo.integrations.TurnPredictor ready predict",
        "zoo.integrations.TurnPrediction",
        "zoo.integrations.livekit.TurnDetector attach",
        "zoo.integrations.pipecat.TurnStopStrategy",
    ],
    "jieba": [
        "zoo.integrations.jieba.Tokenizer cut lcut_batch cut_for_search tokenize add_word del_word "
        "suggest_freq load_userdict",
        "zoo.integrations.jieba.posseg.POSTokenizer cut",
    ],
    "scikit-learn": [
        "zoo.integrations.sklearn.TextClassifier fit predict predict_proba save",
    ],
}


def render() -> str:
    """Return the Markdown of the API reference, docs/api.md."""
    loader = griffe.GriffeLoader(search_paths=[ROOT], allow_inspection=False)
    for package in ("zoo", "training", "serving"):
        loader.load(package)
    blocks = [INTRODUCTION]
    for heading, entries in PUBLIC.items():
        blocks.append(f"## {heading}")
        for path, *members in map(str.split, entries):
            item = loader.modules_collection[path]
            blocks += [f"### `{path}`", *_describe(item)]
            for member in members:
                blocks += [f"#### `{item.name}.{member}`", *_describe(item[member])]
    return "\n\n".join(blocks) + "\n"


def _describe(item: Any) -> Iterator[str]:
    """Yield a function's, a class's or a property's signature, and then its docstring."""
    if item.is_function or (item.is_class and item.parameters):
        yield f"```text\n{_signature(item)}\n```"
    for section in item.docstring.parse("google", warnings=False):
        if isinstance(section, griffe.DocstringSectionParameters):
            rows = ([f"`{each.name}`", _one_line(each.description)] for each in section.value)
            yield table(["argument", "meaning"], rows)
        elif isinstance(section, griffe.DocstringSectionAdmonition):  # the "Example:" section
            yield f"```python\n{section.value.contents}\n```"
        else:
            yield section.value


def _signature(item: Any) -> str:
    """Format the parameters with their defaults. The docstring says what they take."""
    parts: list[str] = []
    for each in item.parameters:
        if each.kind is griffe.ParameterKind.keyword_only and "*" not in parts:
            parts.append("*")
        if each.kind is griffe.ParameterKind.var_keyword:
            parts.append(f"**{each.name}")
        elif each.default is not None:
            constant = item.module.members.get(str(each.default))
            parts.append(f"{each.name}={constant.value if constant else each.default}")
        elif each.name != "self":
            parts.append(each.name)
    call = f"{'await ' * ('async' in item.labels)}{item.name}({', '.join(parts)})"
    return textwrap.fill(call, 100, subsequent_indent="    ")


def _one_line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    print(render(), end="")
