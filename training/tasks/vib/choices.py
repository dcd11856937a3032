"""The settings that the data and the encoder decide: the head, the base and its conventions."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import regex

from training.data.readers.labelled import Labelled
from training.tasks.vib.labels import is_multi_label
from zoo.errors import ZooError
from zoo.family import Assets
from zoo.models.vib import encoders
from zoo.models.vib.config import (
    ENGLISH_BASE,
    LONGER_TRAINING,
    MANY_CLASSES,
    MANY_CLASSES_DEFAULTS,
    MLP_DEFAULTS,
    MULTILINGUAL_BASE,
    SMALL_BASE,
    VibConfig,
)
from zoo.models.vib.labels import Labels
from zoo.models.vib.preprocessor import build_tokenizer
from zoo.storage.assets import unpack
from zoo.storage.manifest import Base
from zoo.storage.pretrained import sentence_encoders
from zoo.storage.pretrained.bert import WORDPIECES, read_assets

log = logging.getLogger(__name__)

MLP_SETTINGS = {"hidden_dim", "activation", "ib_dim"}
SAMPLE_TEXTS = 2000  # whose language is checked
FOREIGN_SHARE = 0.15  # of the texts, from which the multilingual encoder is chosen
# The commonest words of other languages that are often written in ASCII alone.
_FOREIGN_WORD = regex.compile(
    "der|das|ich|und|nicht|ist|ein|eine|mein|meine|wie|le|la|les|je|une|est|pas|mon|el|los|que|mi"
    "|por|para|una|um|uma|meu|il|di|che|mio|het|een|ik|niet|mijn|jag|jeg|ikke|och|og|nie|yang|saya"
    "|tidak|ang|ng|na|ya|kwa"
)


def joined_text(example: Labelled) -> str:
    """Return an example's text, with a pair's two texts joined by a space."""
    return " ".join(filter(None, example[:2]))


def settle_task(config: VibConfig, examples: Sequence[Labelled], labels: Labels) -> VibConfig:
    """Fill in the kind of task, the head and the base, and the defaults that follow from them."""
    given, pairs = config.model_fields_set, examples[0].pair is not None
    regression = not labels.classes
    decided: dict[str, Any] = {
        "regression": regression,
        "pairs": pairs,
        "multi_label": is_multi_label(examples),
        "architecture": config.architecture,
    }
    if config.architecture == "auto":
        needs_mlp = regression or pairs or config.head == "plain" or given & MLP_SETTINGS
        decided["architecture"] = "mlp" if needs_mlp else "prototype"
    config = _with_defaults(config, MLP_DEFAULTS if decided["architecture"] == "mlp" else {})
    if config.base == "auto":
        decided["base"] = choose_base(list(map(joined_text, examples)), small=regression or pairs)
    if decided["multi_label"] or decided.get("base", config.base) == MULTILINGUAL_BASE:
        config = _with_defaults(config, LONGER_TRAINING)
    elif len(labels.classes) >= MANY_CLASSES and decided["architecture"] == "prototype":
        config = _with_defaults(config, MANY_CLASSES_DEFAULTS)
    return config.model_copy(update=decided)


def _with_defaults(config: VibConfig, defaults: Mapping[str, Any]) -> VibConfig:
    """Give the settings that have not been set the values in `defaults`."""
    unset = defaults.keys() - config.model_fields_set
    return config.model_copy(update={name: defaults[name] for name in unset})


def open_encoder(config: VibConfig, texts: Sequence[str]) -> tuple[VibConfig, Assets, Base | None]:
    """Return the settings with the base's pooling and prefix, its assets and its checkpoint."""
    name = config.base
    assets, base = encoders.open_base(name)
    warn_if_unreadable(assets, texts)
    path = encoders.fetch_description(name)
    pooling: str = config.pooling
    if pooling == "auto":
        pooling = sentence_encoders.read_pooling(name, path) if path else "mean"
    prefix = config.prefix
    if prefix is None:
        prefix = sentence_encoders.read_prefix(name, path) if path else ""
    if prefix.strip():
        assets = encoders.with_prefix(assets, _token_ids(assets, prefix.strip()))
    if config.encoder_layers is not None:
        assets = encoders.with_layers(assets, config.encoder_layers)
    decided = {"pooling": pooling, "prefix": prefix}
    return config.model_copy(update=decided), assets, base


def _token_ids(assets: Assets, text: str) -> list[int]:
    from zoo.runtime.tensorflow_engine import TensorFlowBackend

    backend = TensorFlowBackend()
    ids = build_tokenizer(assets, backend).ids(backend.ops.constant([text], "string"))
    return ids.values.numpy().tolist()


def fit_max_length(config: VibConfig, assets: Assets) -> VibConfig:
    """Lower the default `max_length` to the encoder's limit, and refuse one that cannot work."""
    limit = encoders.context_length(assets)
    if config.max_length > limit and config.max_length != VibConfig().max_length:
        raise ZooError(f"max_length={config.max_length} is over the encoder's {limit}. Lower it.")
    if 2 * len(encoders.read_encoder_spec(assets).prefix) > min(config.max_length, limit):
        raise ZooError("The prefix leaves little room for a text. Shorten it, or raise max_length.")
    return config.model_copy(update={"max_length": min(config.max_length, limit)})


def choose_base(texts: Sequence[str], small: bool) -> str:
    """Return a default English encoder, or the multilingual one if that cannot read `texts`."""
    english = SMALL_BASE if small else ENGLISH_BASE
    path = encoders.fetch_description(english)
    assert path
    vocabulary = set(unpack(read_assets(english, path), WORDPIECES)["tokens"])
    if (share := foreign_share(texts, vocabulary)) < FOREIGN_SHARE:
        log.info("The encoder is %s. `base` chooses another.", english)
        return english
    log.info(
        "The English encoder cannot read %.0f%% of the texts, so the encoder is the multilingual "
        "%s. `base` chooses another.",
        *(100 * share, MULTILINGUAL_BASE),
    )
    return MULTILINGUAL_BASE


def warn_if_unreadable(assets: Assets, texts: Sequence[str]) -> None:
    """Warn if an encoder with BERT's English vocabulary is given texts in another language."""
    vocabulary = set(unpack(assets, WORDPIECES)["tokens"]) if WORDPIECES in assets else set()
    is_english = len(vocabulary) < 32_000 and {"although", "would", "people"} <= vocabulary
    if is_english and (share := foreign_share(texts, vocabulary)) >= FOREIGN_SHARE:
        log.warning(
            "The encoder is an English one, and cannot read %.0f%% of the texts. Train without "
            "--from, and with base=%s.",
            *(100 * share, MULTILINGUAL_BASE),
        )


def foreign_share(texts: Sequence[str], vocabulary: set[str]) -> float:
    """Return the share of `texts` that are in another language than a WordPiece vocabulary's.

    In such a text, a quarter or more of the words are not whole tokens. That is also true of
    English jargon, so it must have a letter outside ASCII or another language's common word too.
    """
    foreign = total = 0
    for text in texts[:: -(-len(texts) // SAMPLE_TEXTS)]:
        # A character of another script counts as a word, because some scripts have no spaces.
        words = regex.findall(r"\p{Latin}{2,}|[^\P{L}\p{Latin}]", text[:1000].lower())
        unknown = sum(not (word.isascii() and word in vocabulary) for word in words)
        has_sign = any(not word.isascii() or _FOREIGN_WORD.fullmatch(word) for word in words)
        total += bool(words)
        foreign += has_sign and 4 * unknown >= len(words)
    return foreign / max(total, 1)
