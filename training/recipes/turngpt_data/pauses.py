"""Labelling pauses in corpora that mark few or none."""

import random
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from training.data.pauses import Pause, PausedDialog, pauses_of
from training.recipes import find
from zoo.io.tables import read_table
from zoo.models.turngpt.dialogs import Dialog

HESITATION_SHARE = 0.1
SHORT_TURN = 100  # characters
# A request that is cut off after one of these is nearly always unfinished.
_MID_PHRASE = re.compile(
    r"\b(an?|the|my|your|our|their|to|for|of|from|with|at|in|into|about|and|or|but|if)(?= +\w)",
    re.IGNORECASE,
)
# In these, "in" belongs to the verb, and so a request can end there.
_PHRASAL_VERB = re.compile(
    r"\b(check|log+|sign|plug+|com|turn|fill|clock|dial|call)(e|ed|ing|s)?( (me|it|us))? in$",
    re.IGNORECASE,
)
_FINAL_PARTICLE = re.compile(
    r"\w (in|on|off|out|up|down|over|through|for|to|from|with|about|at|of|by) ?[.?!]$"
)
_SENTENCE_END = re.compile(r"\w[.?!](?= +\w)")
_CANNOT_END = re.compile(r"\b(u[mh]|and|but|or|because|if|the|a|my|your|our)[ ,.]*$", re.IGNORECASE)


def mid_phrase_offsets(text: str) -> list[int]:
    """Return the offsets after the articles, possessives, prepositions and conjunctions."""
    return [found.end() for found in _MID_PHRASE.finditer(text)]


def read_requests(path: Path) -> list[str]:
    """Read the `text` column of an intent data set's table."""
    table = read_table(path, "utf-8", {"text"})
    return [row["text"].strip() for _, row in table.rows]


def paused_requests(folder: Path, split: str) -> Iterator[Dialog]:
    """Yield an intent data set's requests in a seeded order, with a hold inside each phrase."""
    requests = read_requests(find(folder, f"{split}.csv"))
    random.Random(0).shuffle(requests)
    for text in requests:
        offsets = [at for at in mid_phrase_offsets(text) if not _PHRASAL_VERB.search(text[:at])]
        holds = [Pause(0, offset, False) for offset in offsets]
        yield PausedDialog([text], [*holds, Pause(0, len(text), True)])


def final_particles(dialogs: Iterable[Dialog]) -> list[Dialog]:
    """Return each different short turn that ends in a preposition or a particle, in context.

    Such turns are rare beside the holds after those words, so the recipe shows them again.
    """
    contexts = {
        turn: before
        for dialog in dialogs
        for before, turn in pairwise(dialog)
        if max(len(before), len(turn)) <= SHORT_TURN and _FINAL_PARTICLE.search(turn)
    }
    return [
        PausedDialog([before, turn], [Pause(1, len(turn), True)], pauses_only=True)
        for turn, before in contexts.items()
    ]


def with_interruptions(meeting: Dialog) -> Dialog:
    """Relabel the turns that stop in mid-sentence, because someone else broke in.

    After a word that cannot end a sentence, the pause is a hold. After another, it is left out.
    """
    pauses = []
    for pause in pauses_of(meeting):
        said = meeting[pause.turn][: pause.offset]
        if _CANNOT_END.search(said):
            pauses.append(pause._replace(finished=False))
        elif said.endswith((".", "?", "!")):
            pauses.append(pause)
    return PausedDialog(meeting, pauses)


def with_hesitations(dialog: Dialog, rng: random.Random) -> Dialog:
    """Add a hold after a random share of the words that no punctuation follows."""
    pauses = {(pause.turn, pause.offset): pause for pause in pauses_of(dialog)}
    for number, turn in enumerate(dialog):
        for gap in re.finditer(r"(?<=\w) (?=\w)", turn):
            if rng.random() < HESITATION_SHARE:
                pauses.setdefault((number, gap.start()), Pause(number, gap.start(), False))
    return PausedDialog(dialog, sorted(pauses.values()))


def with_silent_holds_only(dialog: Dialog) -> Dialog:
    """Leave out the holds of no length, where the transcriber only began a new entry."""
    return PausedDialog(dialog, [p for p in pauses_of(dialog) if p.finished or p.seconds])


def with_sentence_holds(dialog: Dialog, copies: int) -> list[Dialog]:
    """Return `copies` copies of a timed dialog, with extra holds divided among them.

    Every copy keeps the dialog's silent holds and turn ends. The extra holds are the sentence ends
    inside a turn, and the places where a transcriber only began a new entry. They resemble silent
    holds, and PriMock57 has twenty times as many of them.
    """
    silences = list(pauses_of(with_silent_holds_only(dialog)))
    places = {(pause.turn, pause.offset) for pause in pauses_of(dialog)}
    for number, turn in enumerate(dialog):
        places.update((number, found.end()) for found in _SENTENCE_END.finditer(turn))
    places -= {(pause.turn, pause.offset) for pause in silences}
    holds = [Pause(turn, offset, False) for turn, offset in sorted(places)]
    return [PausedDialog(dialog, sorted(silences + holds[n::copies])) for n in range(copies)]
