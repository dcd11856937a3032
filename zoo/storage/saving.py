"""Saving a network that the user's own Keras code has trained."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from zoo.errors import ZooError
from zoo.family import ModelSpec
from zoo.io.files import reporting_full_disk
from zoo.storage.folder import MANIFEST, SHIPPED, write_folder
from zoo.storage.manifest import CardText
from zoo.storage.weights import merged_weights

if TYPE_CHECKING:
    import keras


def save_network(
    path: Path, spec: ModelSpec, network: keras.Model, own_paths: Collection[str], card: CardText
) -> None:
    """Write a model folder with the weights at `own_paths`, which are those that `spec` trains.

    If any other weight no longer equals the base's, the model is saved as fully tuned.
    """
    check_destination(path)
    weights = {weight.path: weight.numpy() for weight in network.weights}
    if missing := set(own_paths) - weights.keys():
        raise ZooError(f"The network lacks {min(missing)}, so it is not this model's network.")
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise ZooError("Some weights are nan or infinite. Train with a lower learning rate.")
    frozen = weights.keys() - own_paths
    base = spec.family.read_base(spec) if frozen else {}
    if foreign := frozen - base.keys():
        raise ZooError(f"The network has {min(foreign)}, for which the family has no place.")
    if all(np.array_equal(weights[name], base[name]) for name in frozen):
        weights = {name: weights[name] for name in own_paths}
    else:
        spec = replace(spec, config=spec.config.model_copy(update={"tuning": "full"}))
        weights = merged_weights(network)
    with reporting_full_disk(path):
        write_folder(path, spec, weights, card)


def check_destination(path: Path) -> None:
    """Raise a `ZooError` if saving would overwrite a shipped model, a run or the user's files."""
    if path.resolve().parent == SHIPPED and path.exists():
        raise ZooError(f"{path} is a shipped model. Save to another folder.")
    if (path / "checkpoints").exists():
        raise ZooError(f"{path} holds a training run. Save to another folder.")
    if path.is_file() or (
        path.exists() and not (path / MANIFEST).exists() and _has_model_file_names(path)
    ):
        raise ZooError(f"Saving to {path} would overwrite your files. Choose another folder.")


def _has_model_file_names(path: Path) -> bool:
    """Return whether saving could overwrite a file in `path`. Logs and plots may stay there."""
    return any(path.glob("README.md")) or any(path.glob("*.safetensors"))
