"""The BERT checkpoint that a segmenter may be built on. It reads one token for each character."""

from collections.abc import Mapping

from zoo.errors import ZooError
from zoo.family import Assets, ModelSpec
from zoo.storage.assets import unpack
from zoo.storage.manifest import Base
from zoo.storage.pretrained import bases, bert
from zoo.storage.pretrained.bert import ENCODER, WORDPIECES, Architecture
from zoo.storage.pretrained.bert_tokenizer import UNKNOWN
from zoo.storage.weights import Weights
from zoo.tokenizers.settings import read_settings


def open_base(name: str) -> tuple[Assets, Base]:
    """Return the assets of the checkpoint `name`, and its identity."""
    path = bases.fetch(name, weights=False, also=bases.TOKENIZER_FILES)
    kind = bert.model_type(path)
    assets = bert.read_assets(name, path) if kind in bert.MODEL_TYPES else {}
    if WORDPIECES not in assets:
        raise ZooError(
            f"{name} is a {kind} model. A segmenter's base needs BERT's WordPiece vocabulary, as "
            "hf://google-bert/bert-base-chinese has."
        )
    return assets, bases.identify(name)


def read_architecture(assets: Assets) -> Architecture:
    """Return the base's sizes. Without assets, they are the default ones."""
    return Architecture(**unpack(assets, ENCODER)["bert"]) if assets else Architecture()


def read_base(spec: ModelSpec) -> Weights:
    """Return the base's pretrained weights by path, or {} if the model has no base."""
    if not spec.base:
        return {}
    return bert.read_weights(bases.locate(spec.base), read_architecture(spec.assets))


def start_and_end(assets: Assets) -> tuple[int, int]:
    """Return the ids of the tokens that the base expects before and after a text."""
    if not assets:
        return 0, 0
    frame, settings = unpack(assets, ENCODER)["frame"], read_settings(assets)
    return (
        frame["first"][0] if settings.start is None else settings.start,
        frame["last"][0] if settings.end is None else settings.end,
    )


def character_ids(assets: Assets, fold: Mapping[str, str]) -> tuple[dict[str, int], int]:
    """Return the token of each folded character that the base knows, and the unknown token.

    A character that the base lacks takes the token of one that folds to it, as “ takes that of 「.
    """
    tokens = unpack(assets, WORDPIECES)["tokens"]
    ids = {token: index for index, token in enumerate(tokens) if len(token) == 1}
    variants = {fold[char]: index for char, index in reversed(ids.items()) if char in fold}
    return variants | ids, tokens.index(read_settings(assets).unk_token or UNKNOWN)


def longest_text(assets: Assets) -> int:
    """Return the most characters that the base can read at once, between its two special tokens."""
    return read_architecture(assets).context_length - 2
