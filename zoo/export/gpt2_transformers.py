"""A GPT-2 language model as the files that transformers' `from_pretrained` loads."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.numpy

from zoo.decoding.options import HealingOptions
from zoo.family import ForeignFormat, ModelSpec
from zoo.storage.pretrained import gpt2
from zoo.storage.weights import merged_weights
from zoo.tokenizers.settings import read_settings

if TYPE_CHECKING:
    import keras


def to_files(spec: ModelSpec, network: keras.Model) -> dict[str, bytes]:
    """Return the content of each file of a `GPT2LMHeadModel` and its tokenizer, by name."""
    from zoo.tokenizers.bpe import BytePairTokenizer

    sizes = gpt2.read_architecture(spec.config, spec.assets)
    tokenizer = BytePairTokenizer(spec.assets)
    start, end, texts = tokenizer.start, tokenizer.end, list(tokenizer.token_bytes.numpy())
    described = {
        "config.json": {
            "model_type": "gpt2",
            "architectures": ["GPT2LMHeadModel"],
            **dict(zip(gpt2.HUGGING_FACE_SIZES, sizes, strict=True)),
            "embd_pdrop": spec.config.dropout,
            "resid_pdrop": spec.config.dropout,
            "attn_pdrop": 0.0,
            "bos_token_id": start,
            "eos_token_id": end,
        },
        "generation_config.json": _generation_config(spec, start, end, texts),
        **_tokenizer_files(spec, start, end, texts),
    }
    files = {name: json.dumps(content, indent=2).encode() for name, content in described.items()}
    weights = merged_weights(network)
    tensors = {
        f"transformer.{names.hugging_face}": weights[path]
        for path, names in gpt2.weight_names(sizes.layers).items()
    }
    return files | {gpt2.SAFETENSORS: safetensors.numpy.save(tensors, {"format": "pt"})}


def _generation_config(spec: ModelSpec, start: int, end: int, texts: list[bytes]) -> dict[str, Any]:
    """Translate the defaults of `generate`. `texts` has each id's bytes, or b"" if special."""
    settings, neutral = read_settings(spec.assets), HealingOptions()
    options, ends = dict(spec.task("generate").options()), [end, *settings.other_ends]
    config = {k: v for k, v in options.items() if v != getattr(neutral, k) and k != "seed"}
    # transformers has other defaults for these two.
    config["max_new_tokens"] = options["max_new_tokens"]
    if options["do_sample"]:
        config["top_k"] = options["top_k"]
    unwanted = [text.encode() for text in spec.config.never_write]
    if suppressed := [
        index
        for index, text in enumerate(texts)
        if index not in ends and (not text or any(each in text for each in unwanted))
    ]:
        config["suppress_tokens"] = suppressed
    if spec.config.tuning == "frozen":  # a bare checkpoint may have settings that are not options
        config |= settings.generation
    return config | {"bos_token_id": start, "eos_token_id": ends, "pad_token_id": end}


def _tokenizer_files(spec: ModelSpec, start: int, end: int, texts: list[bytes]) -> dict[str, Any]:
    import tokenizers
    from tokenizers import AddedToken

    vocabulary, settings = gpt2.read_vocabulary(spec.assets), read_settings(spec.assets)
    # A model does not always record the text of a special token, but every id needs one.
    tokens = [token or f"<|special_{index}|>" for index, token in enumerate(vocabulary.tokens)]
    added = {i: AddedToken(tokens[i], special=True) for i, text in enumerate(texts) if not text}
    for token in settings.added_tokens:
        if token["id"] < len(tokens):
            tokens[token["id"]] = token["content"]
            options: dict[str, Any] = {k: v for k, v in token.items() if k != "id"}
            added[token["id"]] = AddedToken(**options)
    ids = {token: index for index, token in enumerate(tokens)}
    whole = tokenizers.Tokenizer(tokenizers.models.BPE(ids, vocabulary.merge_pairs()))
    whole.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(settings.add_prefix_space)
    whole.decoder = tokenizers.decoders.ByteLevel()
    whole.add_tokens(list(added.values()))
    if settings.add_bos_token:
        whole.post_processor = tokenizers.processors.TemplateProcessing(
            single=[tokens[start], "$A"],
            pair=[tokens[start], "$A", tokens[start], "$B"],
            special_tokens=[(tokens[start], start)],
        )
    return {
        "tokenizer.json": json.loads(whole.to_str()),
        "tokenizer_config.json": {
            "tokenizer_class": "GPT2Tokenizer",
            "bos_token": tokens[start],
            **dict.fromkeys(("eos_token", "unk_token"), tokens[end]),
            "add_prefix_space": settings.add_prefix_space,
            "add_bos_token": settings.add_bos_token,
            "model_max_length": gpt2.read_architecture(spec.config, spec.assets).context_length,
        },
    }


def _save(files: Mapping[str, bytes], directory: Path) -> None:
    for name, content in files.items():
        (directory / name).write_bytes(content)


TRANSFORMERS = ForeignFormat(to_files, _save)
