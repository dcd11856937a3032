"""The settings of a BERT, MPNet, RoBERTa or XLM-RoBERTa checkpoint's tokenizer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from zoo.storage.pretrained.tokenizer_files import (
    BYTE_LEVEL,
    Supported,
    TokenizerFiles,
    Unsupported,
)
from zoo.tokenizers.settings import TokenizerSettings

LONGEST_WORD = 100  # characters. A longer one is unknown, as in the reference
UNKNOWN = "[UNK]"

_WORDPIECE: Supported = {
    "model.type": ["WordPiece"],
    "model.continuing_subword_prefix": ["##"],
    "model.max_input_chars_per_word": [LONGEST_WORD],
    "normalizer.type": ["BertNormalizer"],
    "normalizer.clean_text": [True],
    "pre_tokenizer.type": ["BertPreTokenizer"],
    "do_basic_tokenize": [True],
    "never_split": [[]],
    "suffix_indicator": ["##"],  # a Keras preset's
}
_SENTENCEPIECE: Supported = {
    "model.type": ["Unigram"],
    "model.byte_fallback": [False],
    # Converters write Strip and Replace for the spaces that SentencePiece removes by itself.
    "normalizer.type": ["Precompiled", "Strip", "Replace"],
    "normalizer.pattern": [{"Regex": " {2,}"}],
    "pre_tokenizer.type": ["WhitespaceSplit", "Metaspace"],
    "pre_tokenizer.add_prefix_space": [True],
    "pre_tokenizer.prepend_scheme": ["always"],
    "add_prefix_space": [True],
    "sp_model_kwargs": [{}],
}


class Layout(NamedTuple):
    """A WordPiece tokenizer's classes, its default special tokens, and its separators in a pair."""

    classes: str
    roles: Mapping[str, str]
    separators: int


BERT_LAYOUT = Layout("(Distil)?BertTokenizer", {"cls_token": "[CLS]", "sep_token": "[SEP]"}, 1)
MPNET_LAYOUT = Layout("MPNetTokenizer", {"cls_token": "<s>", "sep_token": "</s>"}, 2)


def wordpiece_settings(
    files: TokenizerFiles, pieces: Mapping[str, Any], plain: tuple[int, int], layout: Layout
) -> TokenizerSettings:
    """Return how a checkpoint's WordPiece tokenizer differs from the plain one.

    `pieces` is the plain tokenizer, and `plain` has the ids of its [CLS] and [SEP].
    """
    files.check(layout.classes, _WORDPIECE)
    ids = {token: index for index, token in enumerate(pieces["tokens"])}
    unknown, normalizer = files.token("unk_token", files.token("oov_token", UNKNOWN)), {}
    if files.generic:
        if not files.values("normalizer.type"):
            raise Unsupported("normalizer", None)
        unknown = files.whole["model"]["unk_token"]
        own = {key: [*files.values(f"normalizer.{key}"), None][0] for key in pieces["normalizer"]}
        normalizer = {} if own == pieces["normalizer"] else own
    if unknown not in ids:
        raise Unsupported("unk_token", unknown, "is not in its vocabulary")
    return _start_end_settings(files, layout.roles, ids, plain, layout.separators)._replace(
        unk_token=None if unknown == UNKNOWN else unknown, normalizer=normalizer
    )


def roberta_settings(files: TokenizerFiles, ids: Mapping[str, int]) -> TokenizerSettings:
    """Return how a RoBERTa tokenizer with the vocabulary `ids` differs from the plain one."""
    files.check("RobertaTokenizer", BYTE_LEVEL)
    roles = {"cls_token": "<s>", "sep_token": "</s>"}
    settings = _start_end_settings(files, roles, ids, (0, 2), separators=2)
    return settings._replace(add_prefix_space=files.add_prefix_space())


def sentencepiece_settings(files: TokenizerFiles) -> TokenizerSettings:
    """Return how a checkpoint's XLM-RoBERTa tokenizer differs from the plain one."""
    files.check("XLMRobertaTokenizer", _SENTENCEPIECE)
    for token in files.added:
        # SentencePiece joins such a space with those around it, and transformers does not.
        if token["normalized"] and token["content"] != " ".join(token["content"].split()):
            raise Unsupported("added_tokens", token["content"], "has an outer or repeated space")
    roles = {"bos_token": "<s>", "eos_token": "</s>"}
    return _start_end_settings(
        files, roles, {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3}, (0, 2), separators=2
    )


def _start_end_settings(
    files: TokenizerFiles,
    roles: Mapping[str, str],
    ids: Mapping[str, int],
    plain: tuple[int, int],
    separators: int,
) -> TokenizerSettings:
    """Return settings with the start and end token ids, where they differ from `plain`.

    `roles` maps the two tokens' roles to their default texts. `separators` is the number of end
    tokens between the texts of a pair.
    """
    if files.generic:
        single, pair = (files.template(kind) or ["A"] for kind in ("single", "pair"))
        start, end = single[0], single[-1]
        expected = [start, "A", end], [start, "A", *[end] * separators, "B", end]
        if (single, pair) != expected or isinstance(start, str) or isinstance(end, str):
            raise Unsupported("post_processor", pair)
    else:
        start, end = (files.token_id(role, text, ids) for role, text in roles.items())
    return TokenizerSettings(
        start=None if start == plain[0] else start, end=None if end == plain[1] else end
    )
