"""Where a request's own words occur in its texts, and which of those places are words."""

from typing import Any, NamedTuple

from zoo.models.segmenter.config import MAX_USER_WORD
from zoo.models.segmenter.joins import has_inside, is_among
from zoo.models.segmenter.rules import Spans, gaps_inside
from zoo.runtime.backend import Array, Ops
from zoo.tokenizers.lookup import pack_pair

# The least probability of a boundary at which a user word may cut one of the network's words. The
# less likely a match is to be chance, the lower it is.
ANY_MATCH = 0.1  # as 白质 in 蛋白质, or 品质 in 产品 质量
LONG_MATCH = 0.05  # it has three characters or more, from several words
BEFORE_LOCATIVE = 1e-4  # the cut leaves only "on" or "in", as 小红书 does in 小 红 书上

# The most that is left of a boundary's probability inside a coarse word. A long match can still cut
# a compound of two characters, as 小红书 does in 从小 红 书.
IN_A_PAIR, IN_A_COMPOUND = 0.07, 1e-3

_LOCATIVES = list(map(ord, "上里裡裏中内內"))

MAX_MATCHES = 1_000_000  # or four for each character, if that is more
TOO_MANY_MATCHES = "The user words overlap each other too often in this text. Give fewer, or less."

_LAST_KEY = 2**63 - 1  # closes a level, so that a search never ends past it


class _Walk(NamedTuple):
    """The words and the text positions that have reached `depth` of the trie, with their nodes."""

    depth: Any
    words: Array
    word_nodes: Array
    starts: Array
    nodes: Array


def find_user_words(ops: Ops, rows: Any, offsets: Array, lists: Array) -> Spans:
    """Return every place of a user word, for callers of a signature, who have no compiled trie.

    This builds the words' trie a level at a time, and walks all positions down it together.

    Args:
        rows: N ragged code points. Each row is closed by a line feed, which no word contains.
        offsets: The result of `spelling_offsets`.
        lists: [rows] or [1] strings with a word on each line.
    """
    lists, list_of_row = ops.unique(lists)
    list_of_row = ops.broadcast_to(list_of_row, ops.shape(rows.row_lengths()))
    listed = ops.split(lists, "\n")
    decoded = ops.unicode_decode(listed.values)
    points, letters = (each + ops.gather(offsets, each) for each in (rows.values, decoded.values))
    firsts, sizes = decoded.row_starts(), decoded.row_lengths()
    message = f"A user word can have at most {MAX_USER_WORD} characters."
    sizes = ops.checked(sizes, sizes <= MAX_USER_WORD, message)

    def descend(walk: _Walk) -> tuple[_Walk, tuple[Array, Array]]:
        next_letters = ops.gather(letters, ops.gather(firsts, walk.words) + walk.depth)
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
        hits = starts[ops.gather(is_word, nodes)]
        after = _Walk(depth, walk.words[~ended], word_nodes[~ended], starts, nodes)
        return after, (hits, hits + depth)

    words, starts = ops.true_indices(sizes > 0), ops.range(ops.size(points))
    roots = ops.gather(list_of_row, rows.value_rowids())
    hits, ends = ops.collect(
        lambda walk: (ops.size(walk.words) > 0) & (ops.size(walk.starts) > 0),
        descend,
        _Walk(0, words, ops.gather(listed.value_rowids(), words), starts, roots),
        [starts[:0]] * 2,
    )
    most = ops.maximum(MAX_MATCHES, 4 * ops.size(points))
    return ops.checked((hits, ends), ops.size(hits) <= most, TOO_MANY_MATCHES)


def plausible_words(
    ops: Ops, points: Array, chances: Array, matches: Spans, forced: Array
) -> Array:
    """Return a mask of the matches that may be words: the network is not sure that they cut one.

    Args:
        points: The [N] code points.
        chances: The probability of a boundary in each of the N + 1 gaps, or -1 where the rules
            forbid one.
        matches: Where the user words' characters occur.
        forced: Whether each match overrules the network.
    """
    starts, ends = matches
    bridges = has_inside(ops, chances > 0.5, starts, ends)
    least = ops.where(bridges & (ends - starts > 2), LONG_MATCH, ANY_MATCH)
    is_locative = is_among(ops, ops.gather(points, ends), _LOCATIVES)
    is_locative &= ops.gather(chances, ends + 1) > 0.5
    at_start = ops.gather(chances, starts) >= ops.where(forced, 0.0, least)
    least = ops.where(bridges & is_locative, BEFORE_LOCATIVE, least)
    return at_start & (ops.gather(chances, ends) >= ops.where(forced, 0.0, least))


def chances_after_joining(
    ops: Ops, chances: Array, joined: Array, listed: Spans, entries: Array
) -> Array:
    """Lower the probability of each boundary inside a compound or a listed word of coarse mode.

    Args:
        chances: The probability of a boundary in each of the N + 1 gaps.
        joined: The [N + 1] mask of coarse mode's boundaries.
        listed: The places of the word list's words and their prefixes.
        entries: Their entries, with 0 for a mere prefix.
    """
    starts, ends = listed
    is_word = (entries > 0) & ops.gather(joined, starts) & ops.gather(joined, ends)
    in_listed = gaps_inside(ops, starts[is_word], ends[is_word], ops.size(chances))
    padded = ops.concat([[True], joined, [True]])
    lowered = ops.where(padded[:-2] & padded[2:], IN_A_PAIR, IN_A_COMPOUND)
    is_lowered = ~joined & (in_listed | (chances > 0.5))
    return ops.where(is_lowered, ops.minimum(chances, lowered), chances)
