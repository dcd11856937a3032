"""Putting pretrained vectors into an embedding."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from training.data.readers.vectors import read_vectors
from zoo.errors import ZooError
from zoo.settings import Config

if TYPE_CHECKING:
    import keras

log = logging.getLogger(__name__)

DEVIATION = 0.25  # vectors are scaled to this standard deviation, whatever tool made them

C = TypeVar("C", bound=Config)


@dataclass(frozen=True)
class PretrainedVectors:
    """Pretrained vectors by token, with which to initialise an embedding layer."""

    vectors: Mapping[str, np.ndarray]

    @classmethod
    def read(
        cls, path: Path, wanted: Callable[[str], bool], fold: Callable[[str], str] = str
    ) -> Self:
        """Read the vectors whose token, normalised by `fold`, passes `wanted`.

        If several tokens fold to the same one, a token that was already in that form wins.
        """
        vectors: dict[str, np.ndarray] = {}
        for token, vector in read_vectors(path, lambda token: wanted(fold(token))):
            if token == fold(token) or fold(token) not in vectors:
                vectors[fold(token)] = vector
        if not vectors:
            raise ZooError(f"{path} has no vector that this model could use. Is it the right file?")
        return cls(vectors)

    def with_size(self, config: C, setting: str) -> C:
        """Return `config` with `setting` set to the vectors' size, refusing a conflicting value."""
        size = len(next(iter(self.vectors.values())))
        if setting in config.model_fields_set and getattr(config, setting) != size:
            raise ZooError(f"The vectors have {size} numbers each. Leave {setting} out.")
        return config.model_copy(update={setting: size})

    def copy_into(
        self, layer: keras.layers.Embedding, tokens: Sequence[str], first: int = 0
    ) -> None:
        """Copy the rescaled vectors of `tokens` into `layer`, where `tokens[0]` is row `first`."""
        rows = {i: self.vectors[t] for i, t in enumerate(tokens, first) if t in self.vectors}
        matrix = layer.embeddings.numpy()
        scale = DEVIATION / (np.std(list(self.vectors.values())) or 1)
        for index, vector in rows.items():
            matrix[index] = scale * vector
        layer.embeddings.assign(matrix)
        log.info("Pretrained vectors fill %d of %d rows of %s.", len(rows), len(tokens), layer.name)
