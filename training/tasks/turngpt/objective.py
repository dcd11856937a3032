"""TurnGPT's windows, their targets and its losses."""

from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from training.data.pauses import PausedDialog, pauses_of
from training.data.pipelines import BucketedBatches, Columns, Element, Sequences, as_weights
from training.engine import softmax
from training.engine.objective import Batch, Loss, Objective, masked_mean
from training.tasks.turngpt.vocabulary import words_of
from zoo.family import ModelSpec
from zoo.io.chunks import chunked
from zoo.models.turngpt import words
from zoo.models.turngpt.config import SHIFT, SOON, TurnConfig
from zoo.models.turngpt.dialogs import Dialog
from zoo.models.turngpt.network import TurnLayers
from zoo.runtime import tensorflow_ops
from zoo.tokenizers.bpe import BytePairTokenizer

CHUNK_CHARACTERS = 200_000


def encode_dialogs(
    dialogs: Sequence[Dialog], tokenizer: BytePairTokenizer, horizon: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the dialogs' concatenated tokens as columns, and each dialog's number of tokens.

    Each column is [tokens]. "tokens" and "speakers" are the inputs, "word_ends" marks each word's
    last token, "target" is the next token, and "soon" says whether <ts> is among the next `horizon`
    tokens.
    """

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def encode(text: tf.Tensor) -> list[tf.Tensor]:
        ids, speakers, word_ends, *_ = words.encode(tensorflow_ops, tokenizer, text)
        return [ids.values, speakers.values, word_ends.values, ids.row_lengths()]

    chunks: Iterator[list[str]] = chunked(map("\n".join, dialogs), CHUNK_CHARACTERS)
    encoded = zip(*(encode(tf.constant(chunk)) for chunk in chunks), strict=True)
    ids, speakers, word_ends, lengths = (np.concatenate(arrays) for arrays in encoded)
    targets = np.roll(ids, -1)
    targets[np.cumsum(lengths) - 1] = tokenizer.size  # the last turn has ended too
    shifts, positions = np.flatnonzero(targets == tokenizer.size), np.arange(len(ids))
    soon = shifts[np.searchsorted(shifts, positions)] - positions < horizon
    columns = {"speakers": speakers, "word_ends": word_ends, "target": targets, "soon": soon}
    return {"tokens": ids, **columns}, lengths


def pause_columns(
    dialogs: Sequence[Dialog], word_ends: np.ndarray, shifts: np.ndarray, hesitation_weight: float
) -> dict[str, np.ndarray]:
    """Return the pause head's target and weight for each token.

    A known pause has the weight 1. A speaker may also hesitate after any other word inside a turn,
    so those count as holds of a small weight. A turn's end without a pause does not count.
    `word_ends` and `shifts` mark the last tokens of words and of turns.
    """
    positions = np.flatnonzero(word_ends)
    last_words = np.flatnonzero(shifts[positions])  # of each turn
    finished, weights = shifts.copy(), np.where(word_ends & ~shifts, hesitation_weight, 0)
    first_turn = 0
    for dialog in dialogs:
        turn = word = offset = -1
        for pause in reversed(pauses_of(dialog)):  # so that each stretch is normalised only once
            if pause.turn != turn:
                turn, offset = pause.turn, len(dialog[pause.turn])
                word = last_words[first_turn + turn]
            if following := dialog[turn][pause.offset : offset]:
                word, offset = word - len(words_of(following)), pause.offset
            position = positions[max(word, 0)]
            finished[position], weights[position] = pause.finished, 1
        first_turn += len(dialog)
    return {"finished": finished, "pause_weight": weights.astype(np.float32)}


class Windows(BucketedBatches):
    """Batches of token windows, with the mask of the tokens that the language loss ranges over."""

    writable: np.ndarray  # for each token, whether normalised text can hold it


def window_batches(
    dialogs: Sequence[Dialog], spec: ModelSpec[TurnConfig], training: bool
) -> Windows:
    """Cut the dialogs into windows of at most `window` tokens, and batch them by length.

    Every window after a dialog's first has no loss on its first `skip_tokens` tokens. Windows
    overlap by that many, so every token counts in the loss once.
    """
    config = spec.config
    tokenizer, window, skip = BytePairTokenizer(spec.assets), config.window, config.skip_tokens
    columns, lengths = encode_dialogs(dialogs, tokenizer, config.projection_tokens)
    shifts = columns["target"] == tokenizer.size
    if config.pause_head:
        columns |= pause_columns(dialogs, columns["word_ends"], shifts, config.hesitation_weight)
    natural = [not (isinstance(each, PausedDialog) and each.pauses_only) for each in dialogs]
    columns["natural"] = np.repeat(natural, lengths)
    starts, ends, skipped = np.array(
        [
            (first + offset, first + min(offset + window, length), skip if offset else 0)
            for first, length in zip(np.cumsum(lengths) - lengths, lengths, strict=True)
            for offset in range(0, max(length - skip, 1), window - skip)
        ]
    ).T

    def to_inputs_targets_weights(batch: Columns) -> Element:
        mask = batch["mask"] & (tf.range(tf.shape(batch["mask"])[1]) >= batch["skipped"][:, None])
        shifts = batch["target"] == tokenizer.size
        targets = {
            "word_logits": tf.where(shifts, 0, batch["target"]),
            "shift": as_weights(shifts)[..., None],
            "shift_soon": as_weights(batch["soon"])[..., None],
        }
        weights = {}
        if config.pause_head:
            targets["finished"] = as_weights(batch["finished"])[..., None]
            weights["finished"] = as_weights(mask) * batch["pause_weight"]
        mask &= batch["natural"]
        loss_masks = {
            "word_logits": mask & ~shifts,
            "shift": mask & batch["word_ends"],
            "shift_soon": mask,
        }
        inputs = {name: batch[name] for name in ("tokens", "speakers")}
        return inputs, targets, weights | {k: as_weights(each) for k, each in loss_masks.items()}

    windows = Windows(
        {"mask": Sequences(columns, starts, ends)},
        to_inputs_targets_weights,
        sorted({-(-window * sixteenths // 16) for sixteenths in range(1, 17)}),
        config.batch_size * (config.accumulation_steps if training else 1),
        config.seed,
        {"skipped": skipped.astype(np.int32)},
        fill=True,
    )
    windows.writable = words.writable(tokenizer.vocabulary.token_bytes)
    return windows


class TurnLosses(Objective):
    """TurnGPT's losses.

    "language" is the cross-entropy of the next token, which may be <ts>. "shift" is the binary
    cross-entropy of a turn shift after each word. "projection" is that of a shift within the next
    `projection_tokens` tokens. "pause" is that of the turn being over, given a pause.
    """

    settings: TurnConfig

    def __init__(self, network: keras.Model, settings: TurnConfig, windows: Windows) -> None:
        self.terms = ("language", "shift", "projection", *["pause"] * settings.pause_head)
        super().__init__(network, settings, accumulation_steps=settings.accumulation_steps)
        self.seeds = keras.random.SeedGenerator()
        self.writable = windows.writable
        targets = windows.column("target")
        counts = softmax.count_tokens(targets, len(self.writable) + 1)[:-1]
        self.inclusion_probs = np.zeros(len(counts))
        self.inclusion_probs[self.writable] = softmax.inclusion_probabilities(
            counts[self.writable], settings.softmax_samples
        )

    def compute_losses(self, batch: Batch, training: bool) -> dict[str, Loss]:
        """Return the losses. In training, each row's speakers are swapped at random."""
        config, layers, speakers = self.settings, TurnLayers(self.network), batch.inputs["speakers"]
        if training:  # an agent may send any stretch of a dialog, so who is first means nothing
            rows = tf.maximum(batch.rows, 0)
            count = tf.reduce_max(rows) + 1
            swaps = tf.random.stateless_uniform([count, 1], self.step_key(), 0, 2, tf.int32)
            speakers += tf.gather(swaps, rows)
        embedded = layers.embedding(batch.inputs["tokens"], speakers)
        hidden = layers.backbone.forward(embedded, training=training).states[-1]
        mask, shifts = batch.weights["shift_soon"] > 0, batch.targets["shift"][:, :, 0] > 0

        labels = tf.concat([batch.targets["shift"], batch.targets["shift_soon"]], 2)
        logits = layers.logits(hidden)
        heads = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
        shift, soon = heads[:, :, SHIFT], heads[:, :, SOON]
        # A word's probability is that of no shift, times its own among the words.
        word = self._word_losses(layers, hidden, batch.targets["word_logits"], training)
        language = tf.where(shifts, config.ts_weight * shift, config.token_weight * (shift + word))
        word_end_loss = masked_mean(shift, batch.weights["shift"] > 0)
        losses = {
            "language": masked_mean(language, mask),
            "shift": word_end_loss._replace(weight=config.shift_weight),
            "projection": masked_mean(soon, mask)._replace(weight=config.projection_weight),
        }
        if layers.pause_head:
            pause_logits = layers.pause_head.logits(layers.norm(hidden), logits)
            pause = tf.nn.sigmoid_cross_entropy_with_logits(batch.targets["finished"], pause_logits)
            weights = batch.weights["finished"]
            pause_loss = masked_mean(weights * pause[:, :, 0], weights > 0)
            losses["pause"] = pause_loss._replace(weight=config.pause_weight)
        return losses

    def _word_losses(
        self, layers: TurnLayers, hidden: tf.Tensor, targets: tf.Tensor, training: bool
    ) -> tf.Tensor:
        """Return the cross-entropy [rows, steps] of `targets`, given `hidden` [rows, steps, size].

        The softmax covers only the tokens that normalised text can hold.
        """
        embedding, flat = layers.backbone.embedding, tf.reshape(targets, [-1])
        hidden = tf.reshape(layers.backbone.norm(hidden), [-1, layers.backbone.size])
        # The bias is finite, because padding has a target too.
        bias = tf.constant(np.where(self.writable, 0, -1e4), tf.float32)
        if training and self.inclusion_probs[self.writable].min() < 1:
            offset = keras.random.uniform((), seed=self.seeds)
            losses = softmax.sampled_losses(
                hidden, flat, embedding.table, bias, self.inclusion_probs, offset, with_batch=True
            )
        else:
            losses = softmax.exact_losses(embedding.logits(hidden) + bias, flat)
        return tf.reshape(losses, tf.shape(targets))
