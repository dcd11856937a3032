"""Reading a BERT-like checkpoint, in Hugging Face's layout or a Keras preset's.

This is the only file that knows those layouts' names for sizes and weights.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.errors import ZooError
from zoo.family import Assets
from zoo.runtime.engine import require_tensorflow
from zoo.storage.assets import pack
from zoo.storage.pretrained import bases
from zoo.storage.pretrained.bert_tokenizer import (
    BERT_LAYOUT,
    MPNET_LAYOUT,
    roberta_settings,
    sentencepiece_settings,
    wordpiece_settings,
)
from zoo.storage.pretrained.gpt2 import VOCABULARY, read_bpe
from zoo.storage.pretrained.tokenizer_files import TokenizerFiles, Unsupported
from zoo.storage.weights import Weights, read_arrays

WORDPIECES, SENTENCEPIECE = "wordpieces.json.gz", "sentencepiece.model"
ENCODER = "encoder.json.gz"  # the special tokens ("frame") and the sizes ("bert")

_PRESETS = {
    "BertBackbone": "bert",
    "DistilBertBackbone": "distilbert",
    "RobertaBackbone": "roberta",
    "XLMRobertaBackbone": "xlm-roberta",
}
MODEL_TYPES = (*_PRESETS.values(), "mpnet")
_ROBERTAS = ("roberta", "xlm-roberta")
# The first rows of the position table that Hugging Face's layout leaves unused.
_RESERVED_POSITIONS = dict.fromkeys((*_ROBERTAS, "mpnet"), 2)

# A size's names in a preset, in Hugging Face's BERT, and in its DistilBERT.
_SIZES = {
    "vocabulary": ("vocabulary_size", "vocab_size"),
    "layers": ("num_layers", "num_hidden_layers", "n_layers"),
    "heads": ("num_heads", "num_attention_heads", "n_heads"),
    "hidden_dim": ("hidden_dim", "hidden_size", "dim"),
    "inner_dim": ("intermediate_dim", "intermediate_size", "hidden_dim"),
    "context_length": ("max_sequence_length", "max_position_embeddings"),
}
_PLAIN = {"hidden_act": "gelu", "activation": "gelu", "position_embedding_type": "absolute"}
# A block's layer names, in the same three layouts.
_BLOCK = {
    "query": ("self_attention_layer/query", "attention.self.query", "attention.q_lin"),
    "key": ("self_attention_layer/key", "attention.self.key", "attention.k_lin"),
    "value": ("self_attention_layer/value", "attention.self.value", "attention.v_lin"),
    "attention_output": (
        "self_attention_layer/attention_output",
        "attention.output.dense",
        "attention.out_lin",
    ),
    "attention_norm": ("self_attention_layer_norm", "attention.output.LayerNorm", "sa_layer_norm"),
    "mlp_input": ("feedforward_intermediate_dense", "intermediate.dense", "ffn.lin1"),
    "mlp_output": ("feedforward_output_dense", "output.dense", "ffn.lin2"),
    "mlp_norm": ("feedforward_layer_norm", "output.LayerNorm", "output_layer_norm"),
}
# MPNet's names for the layers that BERT calls otherwise.
_MPNET = {
    "attention.attn.q": "attention.self.query",
    "attention.attn.k": "attention.self.key",
    "attention.attn.v": "attention.self.value",
    "attention.attn.o": "attention.output.dense",
    "attention.LayerNorm": "attention.output.LayerNorm",
}


class Architecture(NamedTuple):
    """The sizes of a BERT-like encoder. The defaults are e5-small's."""

    vocabulary: int = 30_522
    layers: int = 12
    heads: int = 12
    hidden_dim: int = 384
    inner_dim: int = 1536
    context_length: int = 512
    segments: int = 2
    epsilon: float = 1e-12
    pooler: bool = True
    relative_buckets: int = 0  # rows of MPNet's table of attention biases by distance


class SpecialTokens(NamedTuple):
    """The ids of the special tokens around a text or a pair."""

    first: list[int]
    between: list[int]
    last: list[int]


def model_type(path: Path) -> str:
    """Return the kind of model that a checkpoint's config names, such as "bert" or "roberta"."""
    config = bases.read_json(path / bases.CONFIG)
    name = config.get("model_type") or config.get("class_name")
    return _PRESETS.get(name, name)


def read_assets(name: str, path: Path) -> Assets:
    """Return the assets of the BERT-like checkpoint `name`, whose description is in `path`."""
    try:
        architecture = read_architecture(name, path)
        frame, tokenizer = read_tokenizer(path, architecture)
    except ZooError:
        raise
    except (OSError, LookupError, StopIteration, TypeError, ValueError, AttributeError) as error:
        kind = model_type(path)
        raise ZooError(f"{name} is not a whole {kind} checkpoint ({error!r}).") from None
    sizes = architecture._asdict()
    if not architecture.relative_buckets:  # a run that resumes checks the digest of its assets
        del sizes["relative_buckets"]
    return {ENCODER: pack({"frame": frame._asdict(), "bert": sizes}), **tokenizer}


def read_architecture(name: str, path: Path) -> Architecture:
    """Read the encoder's sizes from the checkpoint in `path`. Errors call it `name`."""
    config, kind = bases.read_json(path / bases.CONFIG), model_type(path)
    preset = "model_type" not in config
    config = config["config"] if preset else config
    for key, plain in _PLAIN.items():
        if config.get(key, plain) != plain:
            raise ZooError(f"{name} has {key}={config[key]}, which plain BERT does not.")
    sizes = {
        target: next(config[key] for key in (source[:1] if preset else source[1:]) if key in config)
        for target, source in _SIZES.items()
    }
    if not preset:
        sizes["context_length"] -= _RESERVED_POSITIONS.get(kind, 0)
    return Architecture(
        **sizes,
        segments=config.get("type_vocab_size", config.get("num_segments", 0)),
        epsilon=config.get("layer_norm_eps", 1e-5 if kind in _ROBERTAS else 1e-12),
        pooler=kind == "bert",
        relative_buckets=config.get("relative_attention_num_buckets", 32) * (kind == "mpnet"),
    )


def read_tokenizer(path: Path, architecture: Architecture) -> tuple[SpecialTokens, Assets]:
    """Read a checkpoint's tokenizer, and return its special token ids and its assets."""
    special_tokens = SpecialTokens([0], [2, 2], [2])  # <s> and </s>
    files = TokenizerFiles(path, architecture.vocabulary)
    for name in ("sentencepiece.bpe.model", "assets/tokenizer/vocabulary.spm"):
        if (path / name).is_file():
            settings = files.assets(sentencepiece_settings)
            return special_tokens, {SENTENCEPIECE: (path / name).read_bytes(), **settings}
    if isinstance(files.whole.get("model", {}).get("vocab"), list):
        raise Unsupported("model.type", "Unigram", "needs the file sentencepiece.bpe.model")
    if model_type(path) in _ROBERTAS:
        bpe = read_bpe(path, architecture.vocabulary, special_tokens.last[0])
        settings = files.assets(lambda files: roberta_settings(files, bpe.ids()))
        return special_tokens, {VOCABULARY: pack(bpe._asdict()), **settings}
    pieces = _read_wordpieces(path)
    tokens = pieces["tokens"]  # if they lack these two, the settings name others or are refused
    first, last = (tokens.index(token) if token in tokens else -1 for token in ("[CLS]", "[SEP]"))
    layout = MPNET_LAYOUT if model_type(path) == "mpnet" else BERT_LAYOUT
    settings = files.assets(lambda files: wordpiece_settings(files, pieces, (first, last), layout))
    special_tokens = SpecialTokens([first], [last] * layout.separators, [last])
    return special_tokens, {WORDPIECES: pack(pieces), **settings}


def _read_wordpieces(path: Path) -> dict[str, Any]:
    """Return a checkpoint's WordPiece `tokens` in id order, and its `normalizer` options."""

    def optional(name: str) -> Any:
        return bases.read_json(path / name) if (path / name).is_file() else {}

    whole, options = optional("tokenizer.json"), optional("tokenizer_config.json")
    # In a preset, tokenizer.json holds a Keras layer's settings.
    declared = whole.get("normalizer") or whole.get("config") or {}
    lowercase = options.get("do_lower_case", declared.get("lowercase", True))
    accents = declared.get("strip_accents")
    accents = accents if "model" in whole else accents or None  # keras-hub's false is a mistake
    name = options.get("tokenizer_class") or "BertTokenizer"
    if not re.match("((Distil)?Bert|MPNet)Tokenizer|PreTrained|Tokenizers", name):
        raise ZooError(f"The base has a {name}, which splits words otherwise than BERT.")
    normalizer = {
        "lowercase": lowercase,
        "strip_accents": options.get("strip_accents", accents),
        "handle_chinese_chars": options.get("tokenize_chinese_chars", True),
    }
    if "model" in whole:
        if (prefix := whole["model"].get("continuing_subword_prefix")) != "##":
            raise Unsupported("model.continuing_subword_prefix", prefix)
        ids = whole["model"]["vocab"]
    else:
        listed = path / ("assets/tokenizer/vocabulary.txt" if whole else "vocab.txt")
        lines = listed.read_text(encoding="utf-8").removesuffix("\n").split("\n")
        ids = {token: index for index, token in enumerate(lines)}
    # A token that is listed twice has its last id. No word has a space, so none gets the other.
    tokens = {index: token for token, index in ids.items() if token}
    filled = [tokens.get(index, f"unused {index}") for index in range(max(tokens) + 1)]
    return {"tokens": filled, "normalizer": normalizer}


def read_weights(path: Path, architecture: Architecture) -> Weights:
    """Read a checkpoint's weights, keyed by this project's weight paths, with Q, K and V fused."""
    preset = "model_type" not in bases.read_json(path / bases.CONFIG)
    source = dict(_preset_weights(path) if preset else _hub_weights(path))
    column = 0 if preset else 2 if model_type(path) == "distilbert" else 1
    target = {name: array for name, array in source.items() if name.startswith("base_")}
    for index in range(architecture.layers):
        own = {
            f"{name}/{part}": source[key]
            for name, names in _BLOCK.items()
            for part in (("gamma", "beta") if name.endswith("norm") else ("kernel", "bias"))
            if (key := f"{index}/{names[column]}/{part}") in source
        }
        for part in ("kernel", "bias"):
            if all(f"{name}/{part}" in own for name in ("query", "key", "value")):
                three = [own.pop(f"{name}/{part}") for name in ("query", "key", "value")]
                own[f"qkv/{part}"] = np.concatenate(three, -1)
        target |= {f"base_encoder/block_{index}/{name}": array for name, array in own.items()}
    return target


def _hub_weights(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (name, array) for a Hugging Face checkpoint, with kernels transposed for Keras.

    The files are read directly, because keras-hub leaves RoBERTa's segment vector out.
    """
    outside = {
        "embeddings.word_embeddings/kernel": "base_encoder/tokens",
        "embeddings.position_embeddings/kernel": "base_encoder/positions",
        "embeddings.token_type_embeddings/kernel": "base_encoder/segments",
        "embeddings.LayerNorm/gamma": "base_encoder/norm/gamma",
        "embeddings.LayerNorm/beta": "base_encoder/norm/beta",
        "encoder.relative_attention_bias/kernel": "base_encoder/relative_bias",
        "pooler.dense/kernel": "base_pooler/kernel",
        "pooler.dense/bias": "base_pooler/bias",
    }
    reserved = _RESERVED_POSITIONS.get(model_type(path), 0)
    for file in bases.weight_files(path):
        for name, array in read_arrays(file).items():
            layer, _, part = re.sub(r"^((distil|ro)?berta?|mpnet)\.", "", name).rpartition(".")
            layer = re.sub(r"attention\..+", lambda found: _MPNET.get(found[0], found[0]), layer)
            parts = ("gamma", "beta") if layer.lower().endswith("norm") else ("kernel", "bias")
            key = re.sub(r"^\w+\.layer\.(\d+)\.", r"\1/", layer)
            key += "/" + parts[part in ("bias", "beta")]
            if layer.endswith("position_embeddings"):
                array = array[reserved:]
            is_table = layer.startswith(("embeddings", "encoder.relative"))
            yield outside.get(key, key), array if is_table else array.T


def _preset_weights(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (name, array) for a Keras preset, with the attention heads' axis flattened."""
    require_tensorflow("Reading a Keras preset")
    import keras_nlp

    outside = {
        "token_embedding/embeddings": "base_encoder/tokens",
        "position_embedding/embeddings": "base_encoder/positions",
        "segment_embedding/embeddings": "base_encoder/segments",
        "embeddings_layer_norm/gamma": "base_encoder/norm/gamma",
        "embeddings_layer_norm/beta": "base_encoder/norm/beta",
        "pooled_dense/kernel": "base_pooler/kernel",
        "pooled_dense/bias": "base_pooler/bias",
    }
    try:
        backbone = keras_nlp.models.Backbone.from_preset(str(path))
    except Exception as error:  # its readers have no error type in common
        raise ZooError(f"The checkpoint in {path} cannot be read: {error}") from None
    for weight in backbone.weights:
        array = weight.numpy()
        if "self_attention_layer/" in weight.path:  # which has an axis for its heads
            array = array.reshape(-1 if weight.name == "bias" else (backbone.hidden_dim, -1))
        own = outside.get("/".join(weight.path.split("/")[-2:]))
        yield own or weight.path.removeprefix("transformer_layer_"), array
