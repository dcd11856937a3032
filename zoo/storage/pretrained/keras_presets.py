"""keras-nlp's GPT-2 objects and built-in presets as bases."""

import hashlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import platformdirs

from zoo.errors import ZooError
from zoo.io.files import reporting_full_disk
from zoo.storage.pretrained.gpt2 import read_weights


def is_preset_name(name: str | os.PathLike[str]) -> bool:
    """Tell whether `name` has the form of a built-in preset, such as gpt2_base_en."""
    named = isinstance(name, str) and re.fullmatch(r"gpt2_\w+_en(_\w+)?", name)
    return bool(named) and not Path(name).exists()


def store_if_object(model: Any) -> Any:
    """Save a `GPT2CausalLM` as a preset and return its folder. A name or a path comes back as is.

    The folder is named after its content, so the same weights and tokenizer are stored once.
    """
    keras = sys.modules.get("keras")  # opening a model by name must not import it
    if keras is None or not isinstance(model, keras.Layer):
        return model
    tokenizer = _find_tokenizer(model)
    if any(weight.name.endswith("_scale") for weight in model.backbone.weights):
        raise ZooError("The GPT2CausalLM is quantised. Give it as it was before `quantize`.")
    # This is not in the cache, because the models that are trained on it need it.
    home = platformdirs.user_data_path("text-zoo") / "presets"
    home.mkdir(parents=True, exist_ok=True)
    with reporting_full_disk(home), tempfile.TemporaryDirectory(dir=home, prefix=".") as scratch:
        preset = Path(scratch) / "preset"
        model.backbone.save_to_preset(str(preset))  # which merges keras-nlp's own adapters
        tokenizer.save_to_preset(str(preset))
        # The files also hold a date and generated layer names, so they are not what is hashed.
        settings = [model.backbone.num_heads, tokenizer.add_prefix_space, list(tokenizer.merges)]
        digest = hashlib.sha256(json.dumps([settings, dict(tokenizer.vocabulary)]).encode())
        for array in read_weights(preset).values():
            digest.update(array.tobytes())
        folder = home / f"keras-nlp-{digest.hexdigest()[:16]}"
        try:
            preset.rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise it is stored already
                raise
    return str(folder)


def _find_tokenizer(model: Any) -> Any:
    import keras_nlp

    kind = type(model).__name__
    if not isinstance(model, keras_nlp.models.GPT2CausalLM | keras_nlp.models.GPT2Backbone):
        raise ZooError(f"A {kind} cannot be used here. Give a keras_nlp.models.GPT2CausalLM.")
    tokenizer = getattr(getattr(model, "preprocessor", None), "tokenizer", None)
    if tokenizer is None or tokenizer.vocabulary is None:
        raise ZooError(
            f"The {kind} has no tokenizer. Give keras_nlp.models.GPT2CausalLM(backbone, "
            "preprocessor), with a GPT2CausalLMPreprocessor that holds one."
        )
    return tokenizer
