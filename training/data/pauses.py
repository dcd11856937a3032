"""The pauses of a dialog: where a speaker fell silent, and whether their turn was then over."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from zoo.models.turngpt.dialogs import Dialog, has_words, is_same_speaker, merge_turns


class Entry(NamedTuple):
    """What one speaker said at a stretch, with its start and end in seconds if they are known."""

    speaker: str | None
    text: str
    times: tuple[float, float] | None = None


class Pause(NamedTuple):
    """A silence after the first `offset` characters of a turn. An unfinished one is a hold."""

    turn: int
    offset: int
    finished: bool
    seconds: float | None = None


class PausedDialog(Dialog):
    """A dialog's turns, with its pauses in order. It compares as the plain tuple of its turns."""

    pauses: Sequence[Pause]
    # Whether only the pause head learns from it, because its turns are not of natural lengths.
    pauses_only: bool

    def __new__(
        cls, turns: Iterable[str], pauses: Iterable[Pause] = (), pauses_only: bool = False
    ) -> Self:
        dialog = super().__new__(cls, turns)
        dialog.pauses, dialog.pauses_only = tuple(pauses), pauses_only
        return dialog

    def __repr__(self) -> str:
        return f"PausedDialog({tuple(self)}, {self.pauses}, {self.pauses_only})"


class _UnlearntPauses(PausedDialog):
    __repr__ = tuple.__repr__


def with_unlearnt_pauses(dialog: Dialog) -> Dialog:
    """Keep the pauses for evaluation, but out of the repr, by which a run recognises its data."""
    if not isinstance(dialog, PausedDialog):
        return dialog
    return _UnlearntPauses(dialog, dialog.pauses, dialog.pauses_only)


def pauses_of(dialog: Dialog) -> Sequence[Pause]:
    """Return a dialog's pauses. A plain tuple of turns has one at the end of each."""
    if isinstance(dialog, PausedDialog):
        return dialog.pauses
    return [Pause(number, len(turn), True) for number, turn in enumerate(dialog)]


def heard_before(dialog: Dialog, pause: Pause) -> Dialog:
    """Return the dialog up to the pause."""
    return (*dialog[: pause.turn], dialog[pause.turn][: pause.offset])


def join_entries(entries: Iterable[Entry]) -> Dialog:
    """Join entries into turns, with a pause after each entry unless someone is still speaking."""
    spoken = [entry for entry in entries if has_words(entry.text)]
    turns = merge_turns((entry.speaker, entry.text) for entry in spoken)
    pauses, turn, offset, latest_end = [], 0, -1, float("-inf")
    for entry, following in zip(spoken, [*spoken[1:], None], strict=False):
        offset += 1 + len(" ".join(entry.text.split()))
        finished = not (following and is_same_speaker(entry.speaker, following.speaker))
        seconds, overlapped = None, False
        if entry.times and following and following.times:
            end = entry.times[1]
            seconds, latest_end = following.times[0] - end, max(latest_end, end)
            overlapped = seconds < 0 or end < latest_end
        if not overlapped:
            pauses.append(Pause(turn, offset, finished, seconds))
        if finished:
            turn, offset = turn + 1, -1
    return turns if pauses == pauses_of(turns) else PausedDialog(turns, pauses)
