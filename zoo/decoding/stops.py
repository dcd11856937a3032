"""Stop strings. `stops` is [rows, strings], padded with "", and `texts` is [rows, texts]."""

import tensorflow as tf

_NOTHING = r"[^\x00-\x{10FFFF}]"


def cut_at_stop(texts: tf.Tensor, stops: tf.Tensor) -> tf.Tensor:
    """Cut each text after its first stop string, which is kept."""
    return _rewrite_if_stopped(texts, stops, r"\1")


def has_stop(texts: tf.Tensor, stops: tf.Tensor) -> tf.Tensor:
    """Return [rows, texts] booleans: whether each text contains one of its row's stop strings."""
    return _rewrite_if_stopped(texts, stops, "") != texts


def _rewrite_if_stopped(texts: tf.Tensor, stops: tf.Tensor, rewrite: str) -> tf.Tensor:
    """Replace each text that has a stop string by `rewrite`. Group 1 ends with that string."""
    literals = tf.strings.regex_replace(stops, "[[:punct:]]", r"\\\0")
    literals = tf.pad(literals, [[0, 0], [0, 1]], constant_values="")
    choices = tf.strings.reduce_join(tf.where(literals == "", _NOTHING, literals), 1, separator="|")
    patterns = "(?s)^(.*?(?:" + choices + ")).*"
    return tf.map_fn(  # the op takes one pattern at a time
        lambda row: tf.strings.regex_replace(row[0], row[1], rewrite, replace_global=False),
        (texts, patterns),
        fn_output_signature=tf.TensorSpec([None], tf.string),
    )
