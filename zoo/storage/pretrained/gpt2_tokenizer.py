"""The settings of a GPT-2 checkpoint's tokenizer, and its defaults for generation."""

from collections.abc import Mapping
from typing import Any

from zoo.storage.pretrained.tokenizer_files import BYTE_LEVEL, TokenizerFiles, Unsupported
from zoo.tokenizers.settings import TokenizerSettings

END_TOKEN = "<|endoftext|>"

# What generation_config.json can say about which tokens are chosen, with the neutral values.
_GENERATION = {
    **dict.fromkeys(("do_sample", "renormalize_logits", "token_healing"), False),
    **dict.fromkeys(("num_beams", "num_return_sequences"), 1),
    **dict.fromkeys(("repetition_penalty", "length_penalty", "encoder_repetition_penalty"), 1),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("min_length", "min_new_tokens", "penalty_alpha"), 0),
    **dict.fromkeys(("stop_strings", "bad_words_ids", "force_words_ids", "sequence_bias")),
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "watermarking_config")),
    **dict.fromkeys(("forced_bos_token_id", "forced_eos_token_id", "dola_layers")),
    "exponential_decay_length_penalty": None,
    "guidance_scale": 1,
}
_SAMPLING = {
    **dict.fromkeys(("temperature", "top_p", "typical_p"), 1),
    **dict.fromkeys(("top_k", "min_p", "top_h", "epsilon_cutoff", "eta_cutoff"), 0),
}
_BEAMS = {"early_stopping": False, "num_beam_groups": 1}
_TOP_K = 50  # transformers' default


def gpt2_settings(files: TokenizerFiles, ids: Mapping[str, int], plain: int) -> TokenizerSettings:
    """Return how a checkpoint's tokenizer and generation defaults differ from plain GPT-2's.

    `ids` is the vocabulary, and `plain` is the id that starts and ends a text by default.
    """
    files.check("GPT2Tokenizer", BYTE_LEVEL)
    start, end = (_special_id(files, role, ids) for role in ("bos_token", "eos_token"))
    if end is None:
        raise Unsupported("eos_token", END_TOKEN, "is not in its vocabulary")
    start = end if start is None else start
    if files.whole:  # then transformers reads its template, and not the two options
        template = files.template("single") or ["A"]
        if add_bos_token := len(template) == 2 and isinstance(template[0], int):
            start = int(template[0])
        if template[add_bos_token:] != ["A"]:
            raise Unsupported("add_eos_token or post_processor", template)
    elif files.options.get("add_eos_token"):
        raise Unsupported("add_eos_token", True)
    elif add_bos_token := bool(files.options.get("add_bos_token")):
        start = files.token_id("bos_token", END_TOKEN, ids)
    return TokenizerSettings(
        add_prefix_space=files.add_prefix_space(),
        add_bos_token=add_bos_token,
        start=None if start == plain else start,
        end=None if end == plain else end,
        other_ends=sorted(set(_configured_ids(files, "eos_token")) - {end}),
        generation=_generation_defaults(files.generation),
    )


def _special_id(files: TokenizerFiles, role: str, ids: Mapping[str, int]) -> int | None:
    """Return the id for `role`: the tokenizer's own, an added one in the config, or the default."""
    if files.token(role, END_TOKEN) != END_TOKEN:
        return files.token_id(role, END_TOKEN, ids)
    # A config's other ids come last: GPT-2's 50256 is often left in one for another vocabulary.
    added = {token["content"]: token["id"] for token in files.added if token["id"] < files.size}
    configured = _configured_ids(files, role)
    own = [index for index in configured if index in added.values()]
    candidates = [*own, added.get(END_TOKEN), ids.get(END_TOKEN), *configured]
    return next((index for index in candidates if index is not None), None)


def _configured_ids(files: TokenizerFiles, role: str) -> list[int]:
    """Return the valid token ids that the generation config gives for `role`."""
    value = files.generation.get(f"{role}_id")
    listed = value if isinstance(value, list) else [value]
    return [index for index in listed if index is not None and 0 <= index < files.size]


def _generation_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of a generation config that change which tokens are chosen."""
    given = {"top_k": _TOP_K} | {k: v for k, v in given.items() if v not in (None, [])}
    if isinstance(given.get("stop_strings"), str):
        given["stop_strings"] = [given["stop_strings"]]
    neutral = _GENERATION | (_SAMPLING if given.get("do_sample") else {})
    neutral |= _BEAMS if given.get("num_beams", 1) > 1 else {}
    return {key: given[key] for key, value in neutral.items() if given.get(key, value) != value}
