"""Learning the encoder-decoder's vocabularies, and extending them for fine-tuning."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from training.data.readers.pair_kinds import HANGUL
from training.data.readers.pairs import Pair
from training.data.redaction import is_sensitive
from zoo.family import Assets
from zoo.models.seq2seq.characters import substitutes
from zoo.models.seq2seq.config import Seq2SeqConfig
from zoo.models.seq2seq.preprocessor import CHARACTERS, vocabulary_names
from zoo.storage.assets import pack, unpack
from zoo.storage.weights import Weights


def build_vocabularies(pairs: Sequence[Pair], config: Seq2SeqConfig) -> Assets:
    """Return the assets with each side's `max_chars` most frequent characters or symbols."""
    source_name, target_name = vocabulary_names(config)
    counts = {name: Counter[str]() for name in (source_name, target_name)}
    for source, target in pairs:
        if config.decompose_hangul:
            source = HANGUL.sub(lambda found: unicodedata.normalize("NFD", found[0]), source)
        counts[source_name].update(source.split() if config.source_symbols else source)
        counts[target_name].update(target.split() if config.target_symbols else target)
    return {
        name: pack([t for t, _ in each.most_common(config.max_chars) if not is_sensitive(t)])
        for name, each in counts.items()
    }


def extend_vocabularies(assets: Assets, pairs: Sequence[Pair], config: Seq2SeqConfig) -> Assets:
    """Append the pairs' tokens that the model cannot yet read or write, up to `max_chars`."""
    found, extended = build_vocabularies(pairs, config), dict(assets)
    for name in found:
        known = unpack(assets, name)
        readable = set(known)
        if name == CHARACTERS and config.target_symbols:
            readable |= substitutes(readable).keys()
        new = [token for token in unpack(found, name) if token not in readable]
        extended[name] = pack((known + new)[: config.max_chars])
    return extended


def grow_weights(weights: Weights, fresh: Weights) -> Weights:
    """Return `weights`, with the rows and columns of any further tokens taken from `fresh`."""
    grown = {path: array.copy() for path, array in fresh.items()}
    for path, array in weights.items():
        grown[path][tuple(map(slice, array.shape))] = array
    return grown
