"""The segmenter's exported signatures, which take strings to words.

A batch is worked on as one array of code points, each row closed by a line feed. Whitespace always
separates, so rows cannot affect each other, and a long row pads no short one.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from zoo.family import Assets, Graph
from zoo.models.segmenter.config import SegmenterConfig
from zoo.models.segmenter.features import Features
from zoo.models.segmenter.rules import Spans, gaps_beside, gaps_inside, positions_to_mask
from zoo.models.segmenter.tagging import boundary_probabilities
from zoo.models.segmenter.user_words import find_user_words
from zoo.tokenizers.lookup import true_indices

Outputs = dict[str, tf.Tensor]


def build_graph(config: SegmenterConfig, assets: Assets, network: keras.Model) -> Graph:
    """Build the signatures `segment` and `serving_default`, which takes no options."""
    features = Features(assets)
    text_spec = tf.TensorSpec([None], tf.string, "text")
    option_specs = [
        tf.TensorSpec([None], tf.string, "user_words"),
        tf.TensorSpec([None], tf.bool, "search"),
    ]

    @tf.function(input_signature=[text_spec, *option_specs])
    def segment(text: tf.Tensor, user_words: tf.Tensor, search: tf.Tensor) -> Outputs:
        """Return the "segmented" text, the word "spans" and the character "tags" of each row.

        An option has a value for each row, or one for all. `user_words` has one word per line.
        """
        rows = tf.strings.unicode_decode(text + "\n", "UTF-8").with_row_splits_dtype(tf.int32)
        code_points, row_lengths = rows.values, rows.row_lengths()
        is_space = features.rules.is_space(code_points)

        allowed, required = features.rules(code_points)
        likely = boundary_probabilities(network, features, code_points) > 0.5
        boundaries = required | (allowed & likely)
        if tf.reduce_any(user_words != ""):
            starts, ends = find_user_words(code_points, row_lengths, allowed, user_words)
            boundaries &= ~gaps_inside(starts, ends, tf.size(boundaries))
            boundaries |= positions_to_mask(
                tf.concat([starts, ends], 0), tf.size(boundaries)
            ) | gaps_beside(is_space)

        starts, ends = (
            true_indices(boundaries[:-1] & ~is_space),
            true_indices(boundaries[1:] & ~is_space) + 1,
        )
        if tf.reduce_any(search):
            searched = tf.repeat(tf.broadcast_to(search, tf.shape(text)), row_lengths)
            starts, ends = _with_subwords(features, code_points, allowed, searched, (starts, ends))
        return {
            **_word_outputs(rows, (starts, ends)),
            "tags": _tag_strings(rows, is_space, boundaries),
        }

    @tf.function(input_signature=[text_spec])
    def serving_default(text: tf.Tensor) -> Outputs:
        return segment(text, tf.constant([""]), tf.constant([False]))

    return Graph({"serving_default": serving_default, "segment": segment}, features)


def _with_subwords(
    features: Features,
    code_points: tf.Tensor,
    allowed: tf.Tensor,
    searched: tf.Tensor,
    words: Spans,
) -> Spans:
    """Add the spans of jieba's search mode to `words`, wherever `searched` is true.

    Before each word come the word list's words of 2, then 3, characters that lie inside it.
    """
    if features.word_list is None:
        tf.debugging.Assert(
            ~tf.reduce_any(searched), ["Search mode needs a model trained with a word_list."]
        )
        return words
    word_starts, word_ends = words
    found = []
    for length, (starts, entries) in enumerate(
        features.word_list.matches(features.fold(code_points), longest=3), 1
    ):
        if length == 1:
            continue
        starts = starts[(entries > 0) & tf.gather(searched, starts)]
        ends = starts + length
        owners = tf.searchsorted(word_starts, starts, side="right") - 1
        owner_starts, owner_ends = tf.gather(word_starts, owners), tf.gather(word_ends, owners)
        keep = (ends <= owner_ends) & (length < owner_ends - owner_starts)
        keep &= tf.gather(allowed, starts) & tf.gather(allowed, ends)
        found.append((starts[keep], ends[keep], owners[keep]))
    found.append((word_starts, word_ends, tf.range(tf.size(word_starts))))
    starts, ends, owners = (tf.concat(column, 0) for column in zip(*found, strict=True))
    order = tf.argsort(owners, stable=True)
    return tf.gather(starts, order), tf.gather(ends, order)


def _word_outputs(rows: tf.RaggedTensor, words: Spans) -> Outputs:
    """Return each row's words joined by spaces, and their [rows, words, 2] spans padded with -1."""
    starts, ends = words
    row_ids = tf.searchsorted(rows.row_limits(), starts, side="right")
    spans = tf.stack([starts, ends], 1) - tf.gather(rows.row_starts(), row_ids)[:, None]
    spans = tf.RaggedTensor.from_value_rowids(spans, row_ids, rows.nrows(), validate=False)

    # Take each word with the character after it, and replace that character with a space.
    positions = tf.ragged.range(starts, ends + 1, row_splits_dtype=tf.int32)
    letters = tf.tensor_scatter_nd_update(
        tf.gather(rows.values, positions.values),
        positions.row_limits()[:, None] - 1,
        tf.fill(tf.shape(starts), ord(" ")),
    )
    splits = tf.gather(positions.row_splits, spans.row_splits)
    segmented = _encode_without_last_char(
        tf.RaggedTensor.from_row_splits(letters, splits, validate=False)
    )
    return {"segmented": segmented, "spans": tf.ensure_shape(spans.to_tensor(-1), [None, None, 2])}


def _tag_strings(rows: tf.RaggedTensor, is_space: tf.Tensor, boundaries: tf.Tensor) -> tf.Tensor:
    """Return a string for each row, with B, I, E or S for each character and O for whitespace."""
    boundaries = tf.cast(boundaries, tf.int32)
    codes = tf.where(is_space, 4, 2 * boundaries[:-1] + boundaries[1:])
    return _encode_without_last_char(rows.with_values(tf.gather(list(b"IEBSO"), codes)))


def _encode_without_last_char(rows: tf.RaggedTensor) -> tf.Tensor:
    """Encode rows of code points as strings, without the ASCII character that ends each."""
    text = tf.strings.unicode_encode(rows, "UTF-8")
    lengths = tf.maximum(tf.strings.length(text) - 1, 0)
    return tf.strings.substr(text, tf.zeros_like(lengths), lengths)


def build_preprocessor(config: SegmenterConfig, assets: Assets) -> Callable[[list[str]], Any]:
    """Return a function from texts to the network's inputs, with a position for each character."""
    features = Features(assets)

    def preprocess(texts: list[str]) -> Outputs:
        chars = tf.strings.unicode_decode(texts, "UTF-8")
        mask = tf.sequence_mask(chars.row_lengths())
        padded = tf.pad(chars.to_tensor(ord(" ")), [[0, 0], [0, 1]], constant_values=ord(" "))
        inputs = {"mask": mask}
        for name, flat in features(tf.reshape(padded, [-1])).items():
            rows = tf.reshape(flat, [*padded.shape, *flat.shape[1:]])[:, :-1]
            inputs[name] = tf.where(mask[..., None] if rows.shape.rank > 2 else mask, rows, 0)
        return inputs

    return preprocess
