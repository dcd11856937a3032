"""Generating model-labelled exchanges from the grammar in scenes.toml.

The corpora have few of the pauses that matter most on a call: after a short answer, a filler, a
request to hold on, or half a number.
"""

import functools
import random
import re
import tomllib
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer

from training.data.pauses import Pause, PausedDialog, heard_before, pauses_of
from training.recipes.turngpt_data.spoken_numbers import spell_digit
from training.tasks.turngpt.vocabulary import words_of
from zoo.models.turngpt.dialogs import Dialog

HOLD, STOP = "~", "$"
SCENES_PER_DIALOG = (1, 1, 1, 2, 2, 3)
DIGIT_STYLES = ("words", "words", "words", "singly", "grouped", "grouped", "joined")
NO_HISTORY_SHARE = 0.08
LONG_REPLY = 5  # a reply of this many different words is a copy after any question
NEAR_COPY = 0.75  # the share of their words that two exchanges have in common (Jaccard's index)
_CHOICE, _RULE = re.compile(r"\(([^()]*)\)"), re.compile(r"\{([^{}]*)\}")


def generate(rule: str, seed: int) -> Iterator[Dialog]:
    """Yield dialogs of one to three exchanges from the grammar's `rule`, without end."""
    rng = random.Random(seed)
    while True:
        turns: list[str] = []
        for _ in range(rng.choice(SCENES_PER_DIALOG)):
            turns += _expand_rule(rule, rng).split(">")
            if STOP in turns[-1]:
                break
        yield parse_marks(turns[1:] if rng.random() < NO_HISTORY_SHARE else turns)


def parse_marks(marked_turns: Sequence[str]) -> PausedDialog:
    """Turn the grammar's marks into pauses. The last turn is a reply."""
    turns, pauses = [], []
    for number, marked in enumerate(marked_turns):
        said, stopped, _ = marked.partition(STOP)
        stretches = [" ".join(part.split()) for part in said.split(HOLD) if part.strip()]
        *holds, end = (total - 1 for total in accumulate(len(part) + 1 for part in stretches))
        turns.append(" ".join(stretches))
        if (len(marked_turns) - number) % 2:  # a reply, and not a question that borrows its rules
            pauses += [Pause(number, offset, False) for offset in holds]
            pauses.append(Pause(number, end, not stopped))
    return PausedDialog(turns, pauses, pauses_only=True)


def expand(template: str, rng: random.Random) -> str:
    """Make the template's choices, and expand its rules."""
    while _CHOICE.search(template):
        template = _CHOICE.sub(lambda found: rng.choice(found[1].split("|")), template)
    return _RULE.sub(lambda found: _expand_rule(found[1], rng), template)


def _expand_rule(call: str, rng: random.Random) -> str:
    match call.split():
        case ["number", low, high]:
            return str(rng.randint(int(low), int(high)))
        case ["digits", *groups]:
            return _say_digits(groups, DIGIT_STYLES, rng)
        case ["numerals", *groups]:
            return _say_digits(groups, ("grouped", "grouped", "joined"), rng)
        case ["spelt", rule]:
            word = _expand_rule(rule, rng)
            before = rng.choice(
                ["", f"{word} ", f"{word} that's {HOLD} ", f"{word} spelled {HOLD} "]
            )
            return before + f" {HOLD} ".join(word.upper())
        case _:
            return expand(rng.choice(_grammar()[call]), rng)


@functools.cache
def _grammar() -> dict[str, list[str]]:
    rules = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: choices.splitlines() for name, choices in rules.items()}


def _say_digits(groups: Sequence[str], styles: Sequence[str], rng: random.Random) -> str:
    """Write a random number as a recogniser might. A first group such as "05" starts with 0."""
    edges = [0, *accumulate(map(int, groups))]
    first = "0" if groups[0].startswith("0") else rng.choice("23456789")
    digits = first + "".join(rng.choices("0123456789", k=edges[-1] - 1))
    if len(groups) == 3 and rng.random() < 0.25:  # many examples that people make up have it
        start = rng.choice([0, 3]) if first != "0" else 5
        digits = digits[:start] + "555" + digits[start + 3 :]
    style = rng.choice(styles)
    if style == "singly":
        return f" {HOLD} ".join(digits)
    if style == "words":
        zero = rng.choice(["zero", "oh"])
        said = f" {HOLD} ".join(spell_digit(digit, zero) for digit in digits)
        return (
            re.sub(rf"\b(\w+) {HOLD} \1\b", r"double ~ \1", said) if rng.random() < 0.15 else said
        )
    # A numeral has no pause inside it, so an unfinished one needs an example of its own.
    stop = ""
    if rng.random() < (0.45 if style == "joined" or len(groups) == 1 else 0.2):
        digits, stop = digits[: rng.randrange(1, len(digits))], f" {STOP}"
    parts = [digits] if style == "joined" else [digits[a:b] for a, b in pairwise(edges)]
    return f" {HOLD} ".join(filter(None, parts)) + stop


def without_near_copies(dialogs: Sequence[Dialog], cases: Sequence[Dialog]) -> list[Dialog]:
    """Leave out each dialog that, at one of its pauses, has nearly the last two turns of a case.

    If a case ends in a long reply, that reply alone counts too.
    """
    heard = [(n, heard_before(d, pause)) for n, d in enumerate(dialogs) for pause in pauses_of(d)]
    words = functools.cache(words_of)
    long_cases = [case for case in cases if len(set(words(case[-1]))) >= LONG_REPLY]
    copies = set()
    for count, originals in ((2, cases), (1, long_cases)):
        ends = [turns[-count:] for turns in (*originals, *(turns for _, turns in heard))]
        vectorizer = CountVectorizer(analyzer=lambda end: chain(*map(words, end)), binary=True)
        bags, first = vectorizer.fit_transform(ends), len(originals)
        sizes, shared = bags.getnnz(1), (bags[first:] @ bags[:first].T).tocoo()
        either = sizes[first + shared.row] + sizes[shared.col] - shared.data
        copies |= {heard[row][0] for row in shared.row[shared.data >= NEAR_COPY * either]}
    return [dialog for number, dialog in enumerate(dialogs) if number not in copies]
