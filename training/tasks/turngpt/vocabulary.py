"""Learning the words that a model knows, by which it recognises another language."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from training.data.redaction import is_sensitive
from zoo.family import ModelSpec
from zoo.models.turngpt.config import TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.models.turngpt.foreign_words import FOREIGN_WORDS
from zoo.models.turngpt.known_words import KNOWN_WORDS
from zoo.models.turngpt.words import normalise
from zoo.runtime import numpy_ops
from zoo.storage.assets import pack, unpack

MIN_COUNT = 2  # a word that occurs once may be a typing error
# English speakers quote another language's commonest words too, but far more seldom than this.
MIN_FOREIGN_SHARE = 1e-4


def words_of(text: str) -> list[str]:
    """Return the normalised words of a text."""
    return normalise(numpy_ops, numpy_ops.constant([text], "string"))[0].split()


def _public_words(dialog: Dialog) -> list[str]:
    """Return a dialog's normalised words, without the parts of e-mail addresses and URLs."""
    written = (word for turn in dialog for word in turn.split())
    return words_of(" ".join(word for word in written if not is_sensitive(word)))


def with_known_words(
    spec: ModelSpec[TurnConfig], dialogs: Sequence[Dialog]
) -> ModelSpec[TurnConfig]:
    """Add the dialogs' words to the spec's known words, or drop those if they are not used."""
    assets = {name: content for name, content in spec.assets.items() if name != KNOWN_WORDS}
    if spec.config.known_words_only:
        counts = Counter(word for dialog in dialogs for word in _public_words(dialog))
        # Numbers count as known anyway, and may be private.
        known = {w for w, n in counts.items() if n >= MIN_COUNT and w.replace("'", "").isalpha()}
        least = MIN_FOREIGN_SHARE * counts.total()
        known -= {word for word in FOREIGN_WORDS if counts[word] < least}
        earlier = unpack(spec.assets, KNOWN_WORDS) if KNOWN_WORDS in spec.assets else []
        assets[KNOWN_WORDS] = pack(sorted(known.union(earlier)))
    return replace(spec, assets=assets)
