"""Learning the words that a model knows, by which it recognises another language."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from zoo.family import ModelSpec
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.models.turngpt.known_words import KNOWN_WORDS
from zoo.models.turngpt.words import normalise
from zoo.runtime import numpy_ops
from zoo.storage.assets import pack, unpack

MIN_COUNT = 2  # a word that occurs once may be a typing error, or a quotation from another language


def words_of(text: str) -> list[str]:
    """Return the normalised words of a text."""
    return normalise(numpy_ops, numpy_ops.constant([text], "string"))[0].split()


def with_known_words(
    spec: ModelSpec[TurnConfig], dialogs: Sequence[Dialog]
) -> ModelSpec[TurnConfig]:
    """Add the dialogs' words to the spec's known words, or drop those if they are not used."""
    assets = {name: content for name, content in spec.assets.items() if name != KNOWN_WORDS}
    if spec.config.known_words_only:
        counts = Counter(word for dialog in dialogs for word in words_of("\n".join(dialog)))
        # Numbers count as known anyway, and may be private.
        known = {w for w, n in counts.items() if n >= MIN_COUNT and w.replace("'", "").isalpha()}
        earlier = unpack(spec.assets, KNOWN_WORDS) if KNOWN_WORDS in spec.assets else []
        assets[KNOWN_WORDS] = pack(sorted(known.union(earlier)))
    return replace(spec, assets=assets)
