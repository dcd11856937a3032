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
        return {**backend.call("classify", **encoded), "tokens_cut": encoded["tokens_cut"]}

    run = backend.signature(run_network, specs)  # so that the encoder is traced only once

    def embed(inputs: Arrays) -> Arrays:
        outputs = run(**inputs)
        return {name: outputs[name] for name in ("embedding", "tokens_cut")}

    def classify(inputs: Arrays) -> Arrays:
        outputs = {name: values for name, values in run(**inputs).items() if name != "embedding"}
        if not classes:
            return outputs
        names, probabilities = ops.constant(classes, "string"), outputs["probabilities"]
        return {
            "label": ops.gather(names, ops.argmax(probabilities, 1)),
            "labels": ops.repeat(names[None], ops.shape(probabilities)[0], 0),
            **outputs,
        }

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
