"""Reading a GPT-2 checkpoint, in Hugging Face's layout or a Keras preset's.

All foreign names of sizes and weights are in this file. Only a preset's weights need TensorFlow.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open

from zoo.decoding.options import HealingOptions
from zoo.errors import ZooError
from zoo.family import Assets, Family, ModelSpec
from zoo.models.backbone import SIZES, BackboneConfig
from zoo.runtime.engine import require_tensorflow
from zoo.storage.assets import pack, unpack
from zoo.storage.pretrained import bases
from zoo.storage.pretrained.gpt2_tokenizer import END_TOKEN, gpt2_settings
from zoo.storage.pretrained.tokenizer_files import TokenizerFiles
from zoo.storage.weights import Weights
from zoo.tokenizers.settings import stored_settings

ARCHITECTURE = "shape.json.gz"
VOCABULARY = "vocabulary.json.gz"
SAFETENSORS = "model.safetensors"

# The settings of config.json that select a variant of the network, with plain GPT-2's values.
_PLAIN = {
    "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
    "layer_norm_epsilon": (1e-5,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "tie_word_embeddings": (True,),
}
# The names of `Architecture`'s fields, in their order.
HUGGING_FACE_SIZES = ("vocab_size", "n_layer", "n_head", "n_embd", "n_positions")
KERAS_NLP_SIZES = (
    "vocabulary_size",
    "num_layers",
    "num_heads",
    "hidden_dim",
    "max_sequence_length",
)


class ForeignNames(NamedTuple):
    """The names of a weight or a layer in the other libraries."""

    hugging_face: str
    keras_nlp: list[str]  # several are the equal parts of its last axis


_EMBEDDINGS = {
    "base_embedding/tokens": ForeignNames("wte.weight", ["token_embedding/embeddings"]),
    "base_embedding/positions": ForeignNames("wpe.weight", ["position_embedding/embeddings"]),
}
_BLOCK = {
    "attention_norm": ("ln_1", ["self_attention_layer_norm"]),
    "qkv": ("attn.c_attn", ["self_attention/query", "self_attention/key", "self_attention/value"]),
    "attention_output": ("attn.c_proj", ["self_attention/attention_output"]),
    "mlp_norm": ("ln_2", ["feedforward_layer_norm"]),
    "mlp_input": ("mlp.c_fc", ["feedforward_intermediate_dense"]),
    "mlp_output": ("mlp.c_proj", ["feedforward_output_dense"]),
}
_LAYERS = {"base_norm": ForeignNames("ln_f", ["layer_norm"])} | {
    "base_block_{}/" + own: ForeignNames(
        "h.{}." + hugging_face, ["transformer_layer_{}/" + name for name in keras_nlp]
    )
    for own, (hugging_face, keras_nlp) in _BLOCK.items()
}


class Architecture(NamedTuple):
    """The sizes of a GPT-2 network. The defaults are distilgpt2's."""

    vocabulary: int = 50_257
    layers: int = 6
    heads: int = 12
    hidden_dim: int = 768
    context_length: int = 1024

    def sized(self, config: BackboneConfig) -> "Architecture":
        """Return these sizes, with those that `config` sets in their place."""
        shape = self._replace(**{k: getattr(config, k) for k in SIZES if getattr(config, k)})
        if shape.hidden_dim % shape.heads:
            raise ZooError(
                f"hidden_dim={shape.hidden_dim} must be a multiple of heads={shape.heads}."
            )
        return shape


class Vocabulary(NamedTuple):
    """The tokens and merges of a byte-level BPE tokenizer."""

    tokens: list[str]  # by id, in GPT-2's printable form of bytes. "" is an id without a token
    merges: list[int]  # for each merge in order, the ids of its two parts
    end: int  # unless the tokenizer's settings name another

    def ids(self) -> dict[str, int]:
        """Map each token to its id."""
        return {token: index for index, token in enumerate(self.tokens)}

    def merge_pairs(self) -> list[tuple[str, str]]:
        """Return the two tokens of each merge, in order."""
        parts = [self.tokens[index] for index in self.merges]
        return list(zip(parts[::2], parts[1::2], strict=True))


def read_architecture(config: BackboneConfig, assets: Assets) -> Architecture:
    """Return the sizes that the assets record or, without assets, those that `config` gives."""
    return Architecture(**unpack(assets, ARCHITECTURE)) if assets else Architecture().sized(config)


def read_vocabulary(assets: Assets) -> Vocabulary:
    """Return the vocabulary that a model's assets hold."""
    return Vocabulary(**unpack(assets, VOCABULARY))


def spec_from_base(family: Family, config: BackboneConfig, length: str = "") -> ModelSpec:
    """Describe a new model with the sizes and the tokenizer of `config.base`.

    `length` names a setting that must fit the context. The weights are fetched last, and only for
    a pretrained model.
    """
    path = bases.fetch(config.base, weights=False, also=bases.TOKENIZER_FILES)
    described = bases.read_json(path / bases.CONFIG)
    try:
        shape = _architecture(config.base, described).sized(config)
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
    """Refuse the setting `name` if it is more tokens than the model's context holds."""
    most = read_architecture(config, assets).context_length
    if getattr(config, name) > most:
        raise ZooError(f"{name}={getattr(config, name)} is over the context of {most}. Lower it.")


def open_checkpoint(family: Family, name: str) -> ModelSpec:
    """Describe a checkpoint as a frozen model that keeps its defaults for `generate`."""
    settings = {"base": name, "tuning": "frozen"}
    spec = spec_from_base(family, family.config.parse(settings))
    given = stored_settings(spec.assets).generation
    known = {key: value for key, value in given.items() if key in HealingOptions.model_fields}
    try:
        return replace(spec, config=family.config.parse({**settings, "generation": known}))
    except ZooError:  # the generator refuses them by name, and an encoder does not need them
        return spec


def _architecture(name: str, described: dict[str, Any]) -> Architecture:
    """Read the sizes from a config.json, and refuse any network but plain GPT-2."""
    kind = described.get("model_type") or described.get("class_name")
    if kind == "GPT2Backbone":
        described, keys, inner = described["config"], KERAS_NLP_SIZES, "intermediate_dim"
    elif kind == "gpt2":
        keys, inner = HUGGING_FACE_SIZES, "n_inner"
    else:
        raise ZooError(f"{name} is a {kind} model, not a GPT-2 one.")
    shape = Architecture(*(described[key] for key in keys))
    for key, plain in {**_PLAIN, inner: (None, 4 * shape.hidden_dim)}.items():
        if described.get(key, plain[0]) not in plain:
            raise ZooError(f"{name} has {key}={described[key]}, which plain GPT-2 does not.")
    return shape


def read_bpe(path: Path, size: int, end: int | list[int] | None) -> Vocabulary:
    """Read a vocabulary of `size` ids. `end` is used only if it lacks GPT-2's end token."""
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
    """Read the weights of the model's base. A model without a base has none."""
    return read_weights(bases.locate(spec.base)) if spec.base else {}


def read_weights(path: Path) -> Weights:
    """Read a checkpoint's weights as float32, under the paths that they have in the network."""
    described = bases.read_json(path / bases.CONFIG)
    names = weight_names(_architecture(str(path), described).layers)
    read = _read_safetensors if "model_type" in described else _read_preset
    try:
        return {ours: array.astype(np.float32, copy=False) for ours, array in read(path, names)}
    except Exception as error:  # the readers have no error type in common
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ZooError(f"The checkpoint in {path} cannot be read: {reason}") from None


def weight_names(layers: int) -> dict[str, ForeignNames]:
    """Map the path of each weight in a network of `layers` blocks to its foreign names."""
    names = dict(_EMBEDDINGS)
    for own, (hugging_face, keras_nlp) in _LAYERS.items():
        parts = ("gamma", "beta") if own.endswith("norm") else ("kernel", "bias")
        for index in range(layers):
            for part, their_part in zip(parts, ("weight", "bias"), strict=True):
                names[f"{own.format(index)}/{part}"] = ForeignNames(
                    f"{hugging_face.format(index)}.{their_part}",
                    [f"{layer.format(index)}/{part}" for layer in keras_nlp],
                )
    return names


def _read_safetensors(
    path: Path, names: Mapping[str, ForeignNames]
) -> Iterator[tuple[str, np.ndarray]]:
    import ml_dtypes  # noqa: F401  (registers bfloat16 with NumPy)

    index = path / "model.safetensors.index.json"
    shards = bases.read_json(index)["weight_map"].values() if index.is_file() else [SAFETENSORS]
    with ExitStack() as stack:
        # A mapped file would double the peak memory.
        opened = (safe_open(path / shard, "np", backend="pread") for shard in set(shards))
        files = list(map(stack.enter_context, opened))
        holders = {key: file for file in files for key in file.keys()}  # noqa: SIM118
        # A model with a head keeps the transformer's weights under a prefix.
        table = names["base_embedding/tokens"].hugging_face
        prefix = next((key.removesuffix(table) for key in holders if key.endswith(table)), "")
        for ours, theirs in names.items():
            key = prefix + theirs.hugging_face
            yield ours, holders[key].get_tensor(key)


def _read_preset(path: Path, names: Mapping[str, ForeignNames]) -> Iterator[tuple[str, np.ndarray]]:
    require_tensorflow("Reading a Keras preset")
    import keras_nlp

    backbone = keras_nlp.models.GPT2Backbone.from_preset(str(path))
    found = {weight.path: weight.numpy() for weight in backbone.weights}
    if any(name.endswith("_scale") for name in found):
        raise ValueError("it is quantised. Use the model as it was before `quantize`.")
    for ours, theirs in names.items():
        parts = [found[name] for name in theirs.keras_nlp]
        if "/self_attention/" in theirs.keras_nlp[0]:  # which has an axis for its heads
            shape = (-1,) if ours.endswith("bias") else (backbone.hidden_dim, -1)
            parts = [part.reshape(shape) for part in parts]
        yield ours, np.concatenate(parts, -1)
