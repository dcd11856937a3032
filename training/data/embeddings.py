"""Putting pretrained vectors into an embedding."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import keras
import numpy as np

from training.data.readers.vectors import read_vectors
from zoo.errors import ZooError
from zoo.settings import Config

log = logging.getLogger(__name__)

DEVIATION = 0.25  # vectors are brought to this, whatever tool made them

C = TypeVar("C", bound=Config)


@dataclass(frozen=True)
class PretrainedVectors:
    vectors: Mapping[str, np.ndarray]

    @classmethod
    def read(
        cls, path: Path, wanted: Callable[[str], bool], fold: Callable[[str], str] = str
    ) -> Self:
        """The vectors whose folded token is wanted. One that is already folded beats the rest."""
        vectors: dict[str, np.ndarray] = {}
        for token, vector in read_vectors(path, lambda token: wanted(fold(token))):
            if token == fold(token) or fold(token) not in vectors:
                vectors[fold(token)] = vector
        if not vectors:
            raise ZooError(f"{path} has no vector that this model could use. Is it the right file?")
        return cls(vectors)

    def with_size(self, config: C, setting: str) -> C:
        """`config`, with `setting` at the vectors' size."""
        size = len(next(iter(self.vectors.values())))
        if setting in config.model_fields_set and getattr(config, setting) != size:
            raise ZooError(f"The vectors have {size} numbers each. Leave {setting} out.")
        return config.model_copy(update={setting: size})

    def copy_into(
        self, layer: keras.layers.Embedding, tokens: Sequence[str], first: int = 0
    ) -> None:
        """Set the rows of `tokens`, which start at row `first`."""
        rows = {i: self.vectors[t] for i, t in enumerate(tokens, first) if t in self.vectors}
        matrix = layer.embeddings.numpy()
        scale = DEVIATION / (np.std(list(self.vectors.values())) or 1)
        for index, vector in rows.items():
            matrix[index] = scale * vector
        layer.embeddings.assign(matrix)
        log.info("Pretrained vectors fill %d of %d rows of %s.", len(rows), len(tokens), layer.name)
