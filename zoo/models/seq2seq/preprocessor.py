"""Sources and targets to ids and back. Training and both engines call this."""

import re
import unicodedata

from zoo.family import Assets
from zoo.models.seq2seq.characters import END, FIRST_TOKEN, UNKNOWN, Characters
from zoo.models.seq2seq.config import MAX_SOURCE, Seq2SeqConfig
from zoo.models.seq2seq.symbols import Symbols
from zoo.runtime.backend import Array, Arrays, Backend
from zoo.storage.assets import unpack

# The sides that are read as characters share one vocabulary. A side of symbols has its own.
CHARACTERS = "characters.json.gz"
SOURCE_SYMBOLS = "source_symbols.json.gz"
TARGET_SYMBOLS = "target_symbols.json.gz"

ACCENT = "[\u0300-\u036f\u00ad]"  # a combining one, or a soft hyphen


def vocabulary_names(config: Seq2SeqConfig) -> tuple[str, str]:
    """Return the names of the assets that hold the source's and the target's vocabulary."""
    return (
        SOURCE_SYMBOLS if config.source_symbols else CHARACTERS,
        TARGET_SYMBOLS if config.target_symbols else CHARACTERS,
    )


def vocabulary_sizes(config: Seq2SeqConfig, assets: Assets) -> list[int]:
    """Return the number of source ids and of target ids, which is the most without `assets`."""
    return [
        FIRST_TOKEN + (len(unpack(assets, name)) if assets else config.max_chars)
        for name in vocabulary_names(config)
    ]


class Preprocessor:
    """Reads each side as characters or as symbols, as the model's settings say."""

    def __init__(self, config: Seq2SeqConfig, assets: Assets, backend: Backend) -> None:
        self.config, self.ops, names = config, backend.ops, set(vocabulary_names(config))
        self.drops_accents = False
        if CHARACTERS in names:
            # No source character is ever written then, so one may stand for another.
            chars, substitute = unpack(assets, CHARACTERS), bool(config.target_symbols)
            self.characters = Characters(chars, backend, substitute)
            decomposed = unicodedata.normalize("NFD", "".join(chars))
            self.drops_accents = substitute and not re.search(ACCENT, decomposed)
        self.symbols = {
            name: Symbols(unpack(assets, name), backend) for name in sorted(names - {CHARACTERS})
        }

    def source(self, text: Array) -> Arrays:
        """Encode [rows] texts as [rows, length] `source` ids and `source_mask`.

        A source of characters also has its code `points`, from which a target can be copied.
        """
        # Collapse whitespace, as training does when it cleans cells.
        ops, text = self.ops, self.ops.regex_replace(text, r"[\s\v\x1c-\x1f\x85\pZ]+", " ")
        text = ops.regex_replace(text, "^ | $", "")
        message = f"A source can have at most {MAX_SOURCE} characters."
        text = ops.checked(text, ops.text_length(text) <= MAX_SOURCE, message)
        if self.drops_accents:  # so that "é" is read as "e" also when it is two code points
            text = ops.regex_replace(text, ACCENT, "")
        if not self.config.source_symbols:
            return self.characters.source(text, bool(self.config.decompose_hangul))
        ids, mask = self.symbols[SOURCE_SYMBOLS].encode(text)
        return {"source": ids, "source_mask": mask}

    def has_unknown(self, source: Arrays) -> Array:
        """Tell which of the [rows] encoded sources have a token outside the vocabulary."""
        ids = source["source"]
        unknown = ids == UNKNOWN if self.config.source_symbols else ids >= self.characters.size
        return self.ops.reduce_any(unknown, 1)

    def target(self, text: Array, source: Arrays) -> Arrays:
        """Encode targets for teacher forcing: `previous` and `target` ids, and `target_mask`."""
        if self.config.target_symbols:
            ids, mask = self.symbols[TARGET_SYMBOLS].encode(text)
        else:
            ids, mask = self.characters.encode(text, self._copy_from(source))
        previous = self.ops.concat([self.ops.fill([self.ops.size(text), 1], END), ids], 1)[:, :-1]
        return {"previous": previous, "target": ids, "target_mask": mask}

    def decode(self, source: Arrays, tokens: Array) -> Array:
        """Convert [rows, texts, steps] target ids, padded with -1, to [rows, texts] strings."""
        if self.config.target_symbols:
            return self.symbols[TARGET_SYMBOLS].decode(tokens)
        return self.characters.decode(tokens, self._copy_from(source))

    def _copy_from(self, source: Arrays) -> Array | None:
        return source["points"] if self.config.copying else None
