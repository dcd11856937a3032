"""Converting texts to the encoder's inputs. Training and both engines share this."""

from typing import Any

from zoo.family import Assets
from zoo.models.vib.encoders import read_special_tokens
from zoo.runtime.backend import Array, Arrays, Backend, Ops
from zoo.storage.pretrained.bert import SENTENCEPIECE, WORDPIECES

_TOKENIZERS = {WORDPIECES: "wordpiece", SENTENCEPIECE: "xlm-roberta"}  # by the asset that they read
_BLANK = r"[\s\p{Z}\p{Cc}\p{Cf}]*"


def build_tokenizer(assets: Assets, backend: Backend) -> Any:
    """Return the encoder's tokenizer on `backend`."""
    kind = next((kind for name, kind in _TOKENIZERS.items() if name in assets), "bpe")
    return backend.tokenizer(kind, assets)


class Preprocessor:
    """Tokenises texts or pairs, truncates them to `max_length` and adds the special tokens."""

    def __init__(self, assets: Assets, max_length: int, backend: Backend) -> None:
        self.ops, self.tokenizer = backend.ops, build_tokenizer(assets, backend)
        self.first, self.between, self.last = read_special_tokens(assets)
        self.max_length = max_length
        self.marks_second = WORDPIECES in assets  # RoBERTa's tokenizers give no segments

    def __call__(self, text: Array, text_pair: Array | None = None) -> Arrays:
        """Return [rows, length] `tokens`, `segments` and `mask`, and two arrays of [rows].

        `tokens_cut` counts the tokens that did not fit, and `readable` tells whether any is known.
        """
        ops, texts = self.ops, [text] if text_pair is None else [text, text_pair]
        special_ids = [self.first, *[self.between] * (len(texts) - 1), self.last]
        ids = [self.tokenizer.ids(each) for each in texts]
        lengths = [each.row_lengths() for each in ids]
        special_count = sum(map(len, special_ids))
        room = self.max_length - special_count
        kept = [ops.minimum(lengths[0], room)]
        if len(texts) == 2:  # the longer text is truncated first
            kept = [ops.minimum(lengths[0], ops.maximum(room - lengths[1], (room + 1) // 2))]
            kept.append(ops.minimum(lengths[1], room - kept[0]))

        # Concatenate the padded parts, then remove the padding between them.
        parts, masks, readable = [], [], False
        for index, mark in enumerate(special_ids):
            parts.append(ops.repeat(ops.constant([mark], "int32"), ops.size(text), 0))
            masks.append(parts[-1] >= 0)
            if index < len(ids):
                parts.append(_truncate_middle(ops, ids[index], kept[index]))
                masks.append(ops.sequence_mask(kept[index]))
                readable |= self._is_readable(texts[index], parts[-1], masks[-1])
        totals = sum(kept) + special_count
        tokens = ops.ragged(ops.concat(parts, 1)[ops.concat(masks, 1)], totals).to_tensor()
        mask, second = ops.sequence_mask(totals), len(self.first) + kept[0] + len(special_ids[1])
        in_second = mask & ~ops.sequence_mask(second, ops.shape(mask)[1]) & self.marks_second
        return {
            "tokens": tokens,
            "segments": ops.cast(in_second, "int32"),
            "mask": mask,
            "tokens_cut": sum(lengths) - sum(kept),
            "readable": readable,
        }

    def _is_readable(self, text: Array, tokens: Array, mask: Array) -> Array:
        """Tell for each text whether any of its padded `tokens` carries a meaning."""
        if not self.tokenizer.unknown_ids:  # byte-level BPE has tokens even for white space
            return ~self.ops.regex_full_match(text, _BLANK)
        for unknown in self.tokenizer.unknown_ids:
            mask = mask & (tokens != unknown)
        return self.ops.reduce_any(mask, 1)


def _truncate_middle(ops: Ops, ids: Any, kept: Array) -> Array:
    """Keep `kept` of each row's ids, half from each end: a text's point often comes last."""
    place, cut = ops.range(ops.reduce_max(kept))[None], (ids.row_lengths() - kept)[:, None]
    place = place + ops.where(place < (kept[:, None] + 1) // 2, 0, cut) + ids.row_starts()[:, None]
    return ops.gather(ops.concat([ids.values, [0]]), ops.minimum(place, ops.size(ids.values)))
