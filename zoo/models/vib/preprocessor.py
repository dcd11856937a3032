"""Converting texts to the encoder's inputs. Training and the export share this."""

from typing import Any

import tensorflow as tf

from zoo.family import Assets
from zoo.models.vib.encoders import read_special_tokens
from zoo.storage.pretrained.bert import SENTENCEPIECE, WORDPIECES
from zoo.tokenizers.bpe import BytePairTokenizer
from zoo.tokenizers.sentencepiece import SentencePiece
from zoo.tokenizers.wordpiece import WordPiece


class Preprocessor(tf.Module):
    """Tokenises texts or pairs, truncates them to `max_length` and adds the special tokens."""

    def __init__(self, assets: Assets, max_length: int) -> None:
        kinds: dict[str, Any] = {WORDPIECES: WordPiece, SENTENCEPIECE: SentencePiece}
        self.tokenizer = next((kinds[name] for name in kinds if name in assets), BytePairTokenizer)(
            assets
        )
        self.first, self.between, self.last = read_special_tokens(assets)
        self.max_length = max_length
        self.marks_second = WORDPIECES in assets  # RoBERTa's tokenizers give no segments

    def __call__(self, text: tf.Tensor, text_pair: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        """Return [rows, length] `tokens`, `segments` and `mask`, and [rows] `tokens_cut`."""
        texts = [text] if text_pair is None else [text, text_pair]
        special_ids = (
            [self.first, self.between, self.last] if len(texts) == 2 else [self.first, self.last]
        )
        ids = [self.tokenizer.ids(each) for each in texts]
        lengths = [tf.cast(each.row_lengths(), tf.int32) for each in ids]
        room = self.max_length - sum(map(len, special_ids))
        kept = [tf.minimum(lengths[0], room)]
        if len(texts) == 2:  # the longer text is truncated first
            kept = [tf.minimum(lengths[0], tf.maximum(room - lengths[1], (room + 1) // 2))]
            kept.append(tf.minimum(lengths[1], room - kept[0]))

        # Concatenate the padded parts, then remove the padding between them.
        rows, parts, masks = tf.shape(text)[0], [], []
        for index, mark in enumerate(special_ids):
            parts.append(tf.tile(tf.constant([mark], tf.int32), [rows, 1]))
            masks.append(tf.ones_like(parts[-1], tf.bool))
            if index < len(ids):
                parts.append(_truncate_middle(ids[index], lengths[index], kept[index]))
                masks.append(tf.sequence_mask(kept[index], tf.shape(parts[-1])[1]))
        mask = tf.sequence_mask(tf.add_n(kept) + sum(map(len, special_ids)))
        values = tf.boolean_mask(tf.concat(parts, 1), tf.concat(masks, 1))
        tokens = tf.scatter_nd(tf.where(mask), values, tf.shape(mask, tf.int64))
        second = len(special_ids[0]) + kept[0] + len(special_ids[1])
        in_second = mask & (tf.range(tf.shape(mask)[1]) >= second[:, None]) & self.marks_second
        return {
            "tokens": tf.ensure_shape(tokens, [None, None]),
            "segments": tf.cast(in_second, tf.int32),
            "mask": mask,
            "tokens_cut": tf.add_n(lengths) - tf.add_n(kept),
        }


def _truncate_middle(ids: tf.RaggedTensor, lengths: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
    """Keep `kept` of each row's ids, half from each end: a text's point often comes last."""
    place = tf.range(tf.maximum(tf.reduce_max(kept), 0))[None]
    place += tf.where(place < (kept[:, None] + 1) // 2, 0, (lengths - kept)[:, None])
    place += tf.cast(ids.row_starts(), tf.int32)[:, None]
    return tf.gather(tf.pad(ids.values, [[0, 1]]), tf.minimum(place, tf.size(ids.values)))
