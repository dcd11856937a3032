"""Stop strings. `stops` is [rows, strings], padded with "", and `texts` is [rows, texts]."""

import tensorflow as tf

_NOTHING = r"[^\x00-\x{10FFFF}]"


def cut_at_stop(texts: tf.Tensor, stops: tf.Tensor) -> tf.Tensor:
    """Each text up to the end of its first stop string."""
    return _replace(texts, stops, r"\1")


def has_stop(texts: tf.Tensor, stops: tf.Tensor) -> tf.Tensor:
    return _replace(texts, stops, "") != texts


def _replace(texts: tf.Tensor, stops: tf.Tensor, rewrite: str) -> tf.Tensor:
    literals = tf.strings.regex_replace(stops, "[[:punct:]]", r"\\\0")
    literals = tf.pad(literals, [[0, 0], [0, 1]], constant_values="")
    choices = tf.strings.reduce_join(tf.where(literals == "", _NOTHING, literals), 1, separator="|")
    patterns = "(?s)^(.*?(?:" + choices + ")).*"
    return tf.map_fn(  # the op takes one pattern at a time
        lambda row: tf.strings.regex_replace(row[0], row[1], rewrite, replace_global=False),
        (texts, patterns),
        fn_output_signature=tf.TensorSpec([None], tf.string),
    )
