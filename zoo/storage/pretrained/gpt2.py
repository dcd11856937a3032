"""Reading a GPT-2 checkpoint, in Hugging Face's layout or a Keras preset's.

All foreign names of sizes and weights are in this file. Only `read_weights` needs TensorFlow.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.decoding.options import GenerateOptions
from zoo.errors import ZooError
from zoo.family import Assets, Family, ModelSpec
from zoo.models.backbone import SIZES, BackboneConfig
from zoo.storage.assets import pack, unpack
from zoo.storage.pretrained import bases
from zoo.storage.pretrained.gpt2_tokenizer import END_TOKEN, gpt2_settings
from zoo.storage.pretrained.tokenizer_files import TokenizerFiles
from zoo.storage.weights import Weights
from zoo.tokenizers.settings import stored_settings

ARCHITECTURE = "shape.json.gz"
VOCABULARY = "vocabulary.json.gz"

# Variants that config.json can ask for, and that keras-hub would silently load as plain GPT-2.
_PLAIN = {
    "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
    "layer_norm_epsilon": (1e-5,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "tie_word_embeddings": (True,),
}


class Architecture(NamedTuple):
    """The defaults are distilgpt2's."""

    vocabulary: int = 50_257
    layers: int = 6
    heads: int = 12
    hidden_dim: int = 768
    context_length: int = 1024

    def sized(self, config: BackboneConfig) -> "Architecture":
        shape = self._replace(**{k: getattr(config, k) for k in SIZES if getattr(config, k)})
        if shape.hidden_dim % shape.heads:
            raise ZooError(
                f"hidden_dim={shape.hidden_dim} must be a multiple of heads={shape.heads}."
            )
        return shape


class Vocabulary(NamedTuple):
    tokens: list[str]  # by id, in GPT-2's printable form of bytes. "" is an id without a token
    merges: list[int]  # for each merge in order, the ids of its two parts
    end: int  # unless the tokenizer's settings name another

    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}


def read_architecture(config: BackboneConfig, assets: Assets) -> Architecture:
    return Architecture(**unpack(assets, ARCHITECTURE)) if assets else Architecture().sized(config)


def read_vocabulary(assets: Assets) -> Vocabulary:
    return Vocabulary(**unpack(assets, VOCABULARY))


def spec_from_base(family: Family, config: BackboneConfig, length: str = "") -> ModelSpec:
    """`length` names a setting that must fit the context. Weights are fetched last, if at all."""
    path = bases.fetch(config.base, weights=False, also=bases.TOKENIZER_FILES)
    described = bases.read_json(path / bases.CONFIG)
    try:
        shape = _shape(config.base, described).sized(config)
        vocabulary = read_bpe(path, shape.vocabulary, described.get("eos_token_id"))
        settings = TokenizerFiles(path, shape.vocabulary).assets(
            lambda files: gpt2_settings(files, vocabulary.ids(), vocabulary.end)
        )
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise ZooError(f"{config.base} is not a whole GPT-2 checkpoint ({error!r}).") from None
    assets = {
        ARCHITECTURE: pack(shape._asdict()),
        VOCABULARY: pack(vocabulary._asdict()),
        **settings,
    }
    if length:
        check_length(config, assets, length)
    base = bases.identify(config.base) if config.pretrained else None
    return ModelSpec(family, config, assets, base)


def check_length(config: BackboneConfig, assets: Assets, name: str) -> None:
    most = read_architecture(config, assets).context_length
    if getattr(config, name) > most:
        raise ZooError(f"{name}={getattr(config, name)} is over the context of {most}. Lower it.")


def open_checkpoint(family: Family, name: str) -> ModelSpec:
    """A checkpoint as it is, with no weights of its own and with its defaults for `generate`."""
    settings = {"base": name, "tuning": "frozen"}
    spec = spec_from_base(family, family.config.parse(settings))
    given = stored_settings(spec.assets).generation
    known = {key: value for key, value in given.items() if key in GenerateOptions.model_fields}
    try:
        return replace(spec, config=family.config.parse({**settings, "generation": known}))
    except ZooError:  # the generator refuses them by name, and an encoder does not need them
        return spec


def _shape(name: str, described: dict[str, Any]) -> Architecture:
    kind = described.get("model_type") or described.get("class_name")
    if kind == "GPT2Backbone":
        described, inner = described["config"], "intermediate_dim"
        keys = ["vocabulary_size", "num_layers", "num_heads", "hidden_dim", "max_sequence_length"]
    elif kind == "gpt2":
        keys, inner = ["vocab_size", "n_layer", "n_head", "n_embd", "n_positions"], "n_inner"
    else:
        raise ZooError(f"{name} is a {kind} model, not a GPT-2 one.")
    shape = Architecture(*(described[key] for key in keys))
    for key, plain in {**_PLAIN, inner: (None, 4 * shape.hidden_dim)}.items():
        if described.get(key, plain[0]) not in plain:
            raise ZooError(f"{name} has {key}={described[key]}, which plain GPT-2 does not.")
    return shape


def read_bpe(path: Path, size: int, end: int | list[int] | None) -> Vocabulary:
    files = (path / "vocab.json", path / "assets/tokenizer/vocabulary.json")
    if listed := next((file for file in files if file.is_file()), None):
        ids = bases.read_json(listed)
        lines = listed.with_name("merges.txt").read_text(encoding="utf-8").splitlines()
        merges = [line for line in lines if line and not line.startswith("#version")]
    else:
        whole = bases.read_json(path / "tokenizer.json")
        added = {t["content"]: t["id"] for t in whole["added_tokens"] if t["id"] < size}
        ids = {**whole["model"]["vocab"], **added}
        merges = whole["model"]["merges"]
    tokens = [""] * size
    for token, index in ids.items():
        tokens[index] = token
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in merges)
    end = ids.get(END_TOKEN, end if isinstance(end, int) else -1)  # -1 leaves it to the settings
    return Vocabulary(tokens, [ids[part] for pair in pairs for part in pair], end)


def read_base(spec: ModelSpec) -> Weights:
    return read_weights(bases.locate(spec.base)) if spec.base else {}


def read_weights(path: Path) -> Weights:
    """The checkpoint's weights as keras-hub reads them, under the paths that they have here."""
    import keras_hub

    try:
        backbone = keras_hub.models.GPT2Backbone.from_preset(str(path))
    except Exception as error:  # its readers have no error type in common
        raise ZooError(f"The checkpoint in {path} cannot be read: {error}") from None
    theirs = {weight.path: weight.numpy() for weight in backbone.weights}
    size = backbone.hidden_dim
    ours = {
        "base_embedding/tokens": theirs["token_embedding/embeddings"],
        "base_embedding/positions": theirs["position_embedding/embeddings"],
        "base_norm/gamma": theirs["layer_norm/gamma"],
        "base_norm/beta": theirs["layer_norm/beta"],
    }
    for index in range(backbone.num_layers):
        own, their = f"base_block_{index}", f"transformer_layer_{index}"
        for name, source in (("attention", "self_attention"), ("mlp", "feedforward")):
            for part in ("gamma", "beta"):
                ours[f"{own}/{name}_norm/{part}"] = theirs[f"{their}/{source}_layer_norm/{part}"]
        for name, inputs, sources in (
            ("qkv", size, [f"self_attention/{part}" for part in ("query", "key", "value")]),
            ("attention_output", size, ["self_attention/attention_output"]),
            ("mlp_input", size, ["feedforward_intermediate_dense"]),
            ("mlp_output", 4 * size, ["feedforward_output_dense"]),
        ):
            for part, shape in (("kernel", (inputs, -1)), ("bias", (-1,))):
                parts = [theirs[f"{their}/{source}/{part}"].reshape(shape) for source in sources]
                ours[f"{own}/{name}/{part}"] = np.concatenate(parts, -1)
    return ours
