"""Finding a request's own words in its texts."""

from typing import Any, NamedTuple

from zoo.models.segmenter.config import MAX_USER_WORD
from zoo.models.segmenter.rules import Spans
from zoo.runtime.backend import Array, Ops
from zoo.tokenizers.lookup import pack_pair

_LAST_KEY = 2**63 - 1  # closes a level, so that a search never ends past it


class _Walk(NamedTuple):
    """The words and the text positions that have reached `depth` of the trie, with their nodes."""

    depth: Any
    words: Array
    word_nodes: Array
    starts: Array
    nodes: Array


def find_user_words(ops: Ops, rows: Any, allowed: Array, lists: Array) -> Spans:
    """Return the starts and ends of user words. In an overlap the leftmost wins, then the longest.

    Args:
        rows: N ragged code points. Each row is closed by a line feed, which no word contains.
        allowed: The [N + 1] gaps at which a word may start or end.
        lists: [rows] or [1] strings with a word on each line.
    """
    lists, list_of_row = ops.unique(lists)
    list_of_row = ops.broadcast_to(list_of_row, ops.shape(rows.row_lengths()))
    roots = ops.gather(list_of_row, rows.value_rowids())
    lengths = _longest_matches(ops, rows.values, roots, allowed, ops.split(lists, "\n"))
    starts = ops.true_indices(lengths > 0)
    ends = starts + ops.gather(lengths, starts)
    chosen = _without_overlaps(ops, starts, ends)
    return ops.gather(starts, chosen), ops.gather(ends, chosen)


def _longest_matches(ops: Ops, points: Array, roots: Array, allowed: Array, lists: Any) -> Array:
    """Return the [N] length of the longest user word that starts at each position, or 0.

    This builds the words' trie a level at a time, and walks all positions down it together.
    """
    letters = ops.unicode_decode(lists.values)
    offsets, sizes = letters.row_starts(), letters.row_lengths()
    message = f"A user word can have at most {MAX_USER_WORD} characters."
    sizes = ops.checked(sizes, sizes <= MAX_USER_WORD, message)

    def descend(walk: _Walk) -> tuple[_Walk, tuple[Array, Array]]:
        next_letters = ops.gather(letters.values, ops.gather(offsets, walk.words) + walk.depth)
        edges = pack_pair(ops, walk.word_nodes, next_letters)
        level = ops.concat([ops.unique(edges)[0], ops.constant([_LAST_KEY], "int64")])
        level = ops.gather(level, ops.argsort(level))
        word_nodes, depth = ops.searchsorted(level, edges), walk.depth + 1
        keys = pack_pair(ops, walk.nodes, ops.gather(points, walk.starts + walk.depth))
        nodes = ops.searchsorted(level, keys)
        found = ops.gather(level, nodes) == keys
        starts, nodes = walk.starts[found], nodes[found]

        ended = ops.gather(sizes, walk.words) == depth
        is_word = ops.scatter_max(word_nodes, ops.cast(ended, "int32"), ops.size(level)) > 0
        hits = starts[ops.gather(is_word, nodes) & ops.gather(allowed, starts + depth)]
        after = _Walk(depth, walk.words[~ended], word_nodes[~ended], starts, nodes)
        return after, (hits, hits * 0 + depth)

    words, starts = ops.true_indices(sizes > 0), ops.true_indices(allowed[:-1])
    hits, lengths = ops.collect(
        lambda walk: (ops.size(walk.words) > 0) & (ops.size(walk.starts) > 0),
        descend,
        _Walk(0, words, ops.gather(lists.value_rowids(), words), starts, ops.gather(roots, starts)),
        [starts[:0]] * 2,
    )
    return ops.scatter_max(hits, lengths, ops.size(points))


def _without_overlaps(ops: Ops, starts: Array, ends: Array) -> Array:
    """Return the indices of the non-overlapping matches that a left-to-right scan would take.

    Pointer doubling finds them in log(count) steps.
    """
    count = ops.size(starts)

    def double(state: tuple[Array, Array]) -> tuple[Array, Array]:
        taken, jump = state
        return ops.concat([taken, ops.gather(jump, taken)]), ops.gather(jump, jump)

    first = ops.fill([1], 0), ops.concat([ops.searchsorted(starts, ends), [count]])
    taken, _ = ops.while_loop(lambda state: state[0][-1] < count, double, first)
    return taken[taken < count]
