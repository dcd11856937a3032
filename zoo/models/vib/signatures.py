"""The classifier's signatures, which take strings to labels, numbers and embeddings."""

from collections.abc import Callable
from typing import Any

from zoo.family import Assets
from zoo.models.vib.config import VibConfig
from zoo.models.vib.encoders import input_names
from zoo.models.vib.labels import read_labels
from zoo.models.vib.preprocessor import Preprocessor
from zoo.runtime.backend import TEXT, Arrays, Backend, Signature


def build_signatures(config: VibConfig, assets: Assets, backend: Backend) -> dict[str, Signature]:
    """Return `serving_default`, which classifies or regresses, and `embed`."""
    ops, classes = backend.ops, read_labels(assets).classes
    preprocessor = Preprocessor(assets, config.max_length, backend)
    specs = dict.fromkeys(["text", "text_pair"] if config.pairs else ["text"], TEXT)

    def run_network(inputs: Arrays) -> Arrays:
        encoded = preprocessor(**inputs)
        about_text = {name: encoded[name] for name in ("tokens_cut", "readable")}
        return {**backend.call("classify", **encoded), **about_text}

    run = backend.signature(run_network, specs)  # so that the encoder is traced only once

    def embed(inputs: Arrays) -> Arrays:
        outputs = run(**inputs)
        return {name: outputs[name] for name in ("embedding", "tokens_cut")}

    def classify(inputs: Arrays) -> Arrays:
        outputs = {name: values for name, values in run(**inputs).items() if name != "embedding"}
        if not classes:
            return outputs
        readable = outputs.pop("readable")
        names = ops.constant([*classes, ""], "string")  # the last is for a text without a label
        outputs["labels"] = ops.repeat(names[None, :-1], ops.size(readable), 0)
        outputs["in_scope"] = outputs["in_scope"] * ops.cast(readable, "float32")
        if config.multi_label:
            return {**outputs, "chosen": outputs["chosen"] & readable[:, None]}
        best = ops.where(readable, ops.argmax(outputs["probabilities"], 1), len(classes))
        return {"label": ops.gather(names, best), **outputs}

    return {
        "serving_default": backend.signature(classify, specs),
        "embed": backend.signature(embed, specs),
    }


def build_preprocessor(
    config: VibConfig, assets: Assets, backend: Backend
) -> Callable[[list[Any]], Any]:
    """Return a function from texts or pairs to the encoder's inputs, cut to `max_length`."""
    preprocessor = Preprocessor(assets, config.max_length, backend)

    def preprocess(inputs: list[Any]) -> Arrays:
        keys = ("text", "text_pair")
        columns = [[pair[key] for pair in inputs] for key in keys] if config.pairs else [inputs]
        encoded = preprocessor(*(backend.ops.constant(column, "string") for column in columns))
        return {name: encoded[name] for name in input_names(assets)}

    return preprocess
