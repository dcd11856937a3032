"""Labelling pauses in corpora that mark few or none."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from training.data.pauses import Pause, PausedDialog, pauses_of
from training.recipes import find
from zoo.io.tables import read_table
from zoo.models.turngpt.dialogs import Dialog

HESITATION_SHARE = 0.1
# A request that is cut off after one of these is nearly always unfinished.
_MID_PHRASE = re.compile(
    r"\b(an?|the|my|your|our|their|to|for|of|from|with|at|in|into|about|and|or|but|if)(?= +\w)",
    re.IGNORECASE,
)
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
        holds = [Pause(0, offset, False) for offset in mid_phrase_offsets(text)]
        yield PausedDialog([text], [*holds, Pause(0, len(text), True)])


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
