"""What both versions of the byte-level BPE tokenizer read from a model's assets."""

import numpy as np

from zoo.errors import ZooError
from zoo.family import Assets
from zoo.storage.pretrained.gpt2 import read_vocabulary
from zoo.tokenizers.settings import read_settings

# A vocabulary writes a printable byte as itself, and the others as U+0100 and on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTES = {chr(b): b for b in _PRINTABLE} | {chr(256 + i): b for i, b in enumerate(_OTHERS)}


class BytePairVocabulary:
    """The tokens and merges of a byte-level BPE tokenizer, with its settings."""

    def __init__(self, assets: Assets) -> None:
        (self.tokens, merges, plain), self.settings = read_vocabulary(assets), read_settings(assets)
        self.start = plain if self.settings.start is None else self.settings.start
        self.end = plain if self.settings.end is None else self.settings.end
        self.pairs = np.array(merges, np.int64).reshape(-1, 2)  # the ids of each merge's parts
        tokens, ids = self.tokens, {token: index for index, token in enumerate(self.tokens)}
        try:
            self.byte_ids = [ids[char] for char in sorted(BYTES, key=BYTES.__getitem__)]
            self.merged_ids = [ids[tokens[a] + tokens[b]] for a, b in self.pairs.tolist()]
        except KeyError as error:
            raise ZooError(f"The base's vocabulary lacks {error}: it is not GPT-2's BPE.") from None

        # No text has a special token's id, and no special token has a text.
        self.token_bytes = [b""] * len(tokens)
        for token in self.settings.added_tokens:
            if not token["special"]:
                self.token_bytes[token["id"]] = token["content"].encode()
        to_latin = str.maketrans(BYTES)
        for index in (*self.byte_ids, *self.merged_ids):
            self.token_bytes[index] = tokens[index].translate(to_latin).encode("latin-1")
