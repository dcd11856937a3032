"""A GPT-2 language model as keras-nlp's `GPT2CausalLM`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.errors import ZooError
from zoo.family import Assets, ForeignFormat, ModelSpec
from zoo.storage.pretrained import gpt2
from zoo.storage.pretrained.gpt2_tokenizer import END_TOKEN
from zoo.storage.weights import merged_weights
from zoo.tokenizers.settings import read_settings

if TYPE_CHECKING:
    import keras


def to_causal_lm(spec: ModelSpec, network: keras.Model) -> keras.Model:
    """Return a `GPT2CausalLM` with a preprocessor and a copy of the network's merged weights."""
    import keras_nlp

    sizes = gpt2.read_architecture(spec.config, spec.assets)
    preprocessor = keras_nlp.models.GPT2CausalLMPreprocessor(
        _tokenizer(spec.assets), sequence_length=sizes.context_length
    )
    backbone = keras_nlp.models.GPT2Backbone(
        **dict(zip(gpt2.KERAS_NLP_SIZES, sizes, strict=True)),
        intermediate_dim=4 * sizes.hidden_dim,
        dropout=spec.config.dropout,
    )
    weights, variables = merged_weights(network), {each.path: each for each in backbone.weights}
    for path, (_, names) in gpt2.weight_names(sizes.layers).items():
        for name, part in zip(names, np.split(weights[path], len(names), -1), strict=True):
            variables[name].assign(part.reshape(variables[name].shape))
    return keras_nlp.models.GPT2CausalLM(backbone, preprocessor)


def _tokenizer(assets: Assets) -> Any:
    import keras_nlp

    vocabulary, settings = gpt2.read_vocabulary(assets), read_settings(assets)
    ids = {token: index for token, index in vocabulary.ids().items() if token}
    unsupported = {
        "added_tokens": settings.added_tokens,
        "add_prefix_space": settings.add_prefix_space,  # keras-nlp's adds other spaces too
        "bos_token": settings.start is not None,
        "eos_token": settings.end is not None or END_TOKEN not in ids,
        "eos_token_id": settings.other_ends,
    }
    if names := [name for name, value in unsupported.items() if value]:
        raise ZooError(
            f"The model's tokenizer sets {', '.join(names)}, which keras-nlp's GPT2Tokenizer "
            "cannot reproduce. Use `zoo export --format transformers` instead."
        )
    merges = [" ".join(pair) for pair in vocabulary.merge_pairs()]
    # Its Python implementation splits words by Llama 3's pattern, and not by GPT-2's.
    return keras_nlp.models.GPT2Tokenizer(ids, merges, _allow_python_workflow=False)


KERAS_NLP = ForeignFormat(to_causal_lm, lambda model, path: model.save_to_preset(str(path)))
