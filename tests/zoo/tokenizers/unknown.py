"""Comparing WordPiece with Hugging Face's, which does not split a word that it cannot read."""

from zoo.tokenizers.unknown_words import UnknownWordRules


def same_but_for_unknown(ours, theirs, unknown):
    """Say whether two lists are equal, where any tokens may stand for each `unknown` of theirs."""
    ends = {0}  # the lengths of `ours` that can match the part of `theirs` read so far
    for token in theirs:
        if token == unknown:
            ends = set(range(min(ends, default=len(ours)) + 1, len(ours) + 1))
        else:
            ends = {end + 1 for end in ends if ours[end : end + 1] == [token]}
    return len(ours) in ends


def keep_unknown_words_whole(monkeypatch):
    """Turn the splitting off, for recorded answers on a tiny vocabulary that lacks many letters."""

    def split_nothing(self, tokens):
        self.pattern, self.names = "( )( )", {" ": " "}  # no word has a space

    monkeypatch.setattr(UnknownWordRules, "__init__", split_nothing)
