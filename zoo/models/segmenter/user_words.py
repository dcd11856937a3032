"""Finding a request's own words in its texts, inside the graph."""

import tensorflow as tf

from zoo.models.segmenter.config import MAX_USER_WORD
from zoo.models.segmenter.rules import Spans
from zoo.tokenizers.lookup import find_sorted, pack_pair, true_indices


def find_user_words(
    points: tf.Tensor, row_lengths: tf.Tensor, allowed: tf.Tensor, lists: tf.Tensor
) -> Spans:
    """Return the starts and ends of user words. In an overlap the leftmost wins, then the longest.

    points: [N] the rows end to end, each closed by a line feed, which no word contains.
    allowed: [N + 1] the gaps at which a word may start or end.
    lists: [rows] or [1] words, one a line.
    """
    lists, list_of_row = tf.unique(lists)
    roots = tf.repeat(tf.broadcast_to(list_of_row, tf.shape(row_lengths)), row_lengths)
    lengths = _longest_matches(points, roots, allowed, tf.strings.split(lists, "\n"))
    starts = true_indices(lengths > 0)
    ends = starts + tf.gather(lengths, starts)
    chosen = _without_overlaps(starts, ends)
    return tf.gather(starts, chosen), tf.gather(ends, chosen)


def _longest_matches(
    points: tf.Tensor, roots: tf.Tensor, allowed: tf.Tensor, lists: tf.RaggedTensor
) -> tf.Tensor:
    """Return the [N] length of the longest user word that starts at each position, or 0.

    Builds the words' trie a level at a time, and walks all positions down it together.
    """
    words = tf.strings.unicode_decode(lists.values, "UTF-8")
    letters, offsets = words.values, tf.cast(words.row_starts(), tf.int32)
    sizes = tf.cast(words.row_lengths(), tf.int32)
    tf.debugging.Assert(
        tf.reduce_all(sizes <= MAX_USER_WORD),
        [f"A user word can have at most {MAX_USER_WORD} characters."],
    )
    live = true_indices(sizes > 0)
    live_nodes = tf.gather(tf.cast(lists.value_rowids(), tf.int32), live)
    starts = true_indices(allowed[:-1])
    nodes = tf.gather(roots, starts)
    longest = tf.zeros_like(points)
    depth = tf.constant(0)
    while (tf.size(live) > 0) & (tf.size(starts) > 0):
        tf.autograph.experimental.set_loop_options(
            shape_invariants=[
                (t, tf.TensorShape([None])) for t in (live, live_nodes, starts, nodes, longest)
            ]
        )
        edges = pack_pair(live_nodes, tf.gather(letters, tf.gather(offsets, live) + depth))
        level = tf.sort(tf.unique(edges).y)
        live_nodes = find_sorted(level, edges)
        nodes = find_sorted(level, pack_pair(nodes, tf.gather(points, starts + depth)))
        starts, nodes = starts[nodes > 0], nodes[nodes > 0]
        depth += 1

        ended = tf.gather(sizes, live) == depth
        is_word = tf.scatter_nd(live_nodes[:, None], tf.cast(ended, tf.int32), [tf.size(level) + 1])
        hits = starts[(tf.gather(is_word, nodes) > 0) & tf.gather(allowed, starts + depth)]
        longest = tf.tensor_scatter_nd_update(longest, hits[:, None], tf.zeros_like(hits) + depth)
        live, live_nodes = live[~ended], live_nodes[~ended]
    return longest


def _without_overlaps(starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Return the indices of the non-overlapping matches that a left-to-right scan would take.

    Pointer doubling finds them in log(count) steps.
    """
    count = tf.size(starts)
    jump = tf.concat([tf.searchsorted(starts, ends), [count]], 0)
    taken = tf.zeros([1], tf.int32)
    while taken[-1] < count:
        tf.autograph.experimental.set_loop_options(
            shape_invariants=[(t, tf.TensorShape([None])) for t in (taken, jump)]
        )
        taken = tf.concat([taken, tf.gather(jump, taken)], 0)
        jump = tf.gather(jump, jump)
    return taken[taken < count]
