"""Converting texts to the encoder's inputs. Training and both engines share this."""

from typing import Any

from zoo.family import Assets
from zoo.models.vib.encoders import read_special_tokens
from zoo.runtime.backend import Array, Arrays, Backend, Ops
from zoo.storage.pretrained.bert import SENTENCEPIECE, WORDPIECES

_TOKENIZERS = {WORDPIECES: "wordpiece", SENTENCEPIECE: "xlm-roberta"}  # by the asset that they read


class Preprocessor:
    """Tokenises texts or pairs, truncates them to `max_length` and adds the special tokens."""

    def __init__(self, assets: Assets, max_length: int, backend: Backend) -> None:
        kind = next((kind for name, kind in _TOKENIZERS.items() if name in assets), "bpe")
        self.ops, self.tokenizer = backend.ops, backend.tokenizer(kind, assets)
        self.first, self.between, self.last = read_special_tokens(assets)
        self.max_length = max_length
        self.marks_second = WORDPIECES in assets  # RoBERTa's tokenizers give no segments

    def __call__(self, text: Array, text_pair: Array | None = None) -> Arrays:
        """Return [rows, length] `tokens`, `segments` and `mask`, and [rows] `tokens_cut`."""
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
        parts, masks = [], []
        for index, mark in enumerate(special_ids):
            parts.append(ops.repeat(ops.constant([mark], "int32"), ops.size(text), 0))
            masks.append(parts[-1] >= 0)
            if index < len(ids):
                parts.append(_truncate_middle(ops, ids[index], kept[index]))
                masks.append(ops.sequence_mask(kept[index]))
        totals = sum(kept) + special_count
        tokens = ops.ragged(ops.concat(parts, 1)[ops.concat(masks, 1)], totals).to_tensor()
        mask, second = ops.sequence_mask(totals), len(self.first) + kept[0] + len(special_ids[1])
        in_second = mask & ~ops.sequence_mask(second, ops.shape(mask)[1]) & self.marks_second
        return {
            "tokens": tokens,
            "segments": ops.cast(in_second, "int32"),
            "mask": mask,
            "tokens_cut": sum(lengths) - sum(kept),
        }


def _truncate_middle(ops: Ops, ids: Any, kept: Array) -> Array:
    """Keep `kept` of each row's ids, half from each end: a text's point often comes last."""
    place, cut = ops.range(ops.reduce_max(kept))[None], (ids.row_lengths() - kept)[:, None]
    place = place + ops.where(place < (kept[:, None] + 1) // 2, 0, cut) + ids.row_starts()[:, None]
    return ops.gather(ops.concat([ids.values, [0]]), ops.minimum(place, ops.size(ids.values)))
