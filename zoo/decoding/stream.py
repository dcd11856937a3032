"""The iterator that `Model.stream` returns."""

from collections.abc import Generator, Iterator

from zoo.family import Completion


class TextStream(Iterator[str]):
    """Yields a generated text piece by piece.

    Attributes:
        finish_reasons: As in the result of `generate`, once the last piece has been read. Until
            then it is empty.
    """

    def __init__(self, pieces: Generator[str, None, Completion]) -> None:
        self._pieces, self.finish_reasons = pieces, list[str]()

    def __next__(self) -> str:
        try:
            return next(self._pieces)
        except StopIteration as stop:
            if stop.value:  # a generator gives its value only once
                self.finish_reasons = stop.value.finish_reasons
            raise

    def close(self) -> None:
        """Stop generating, and free the decoder's state."""
        self._pieces.close()
