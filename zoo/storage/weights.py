"""A network's weights as plain arrays, named by their Keras paths."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from zoo.errors import ZooError
from zoo.io.files import write_atomically

if TYPE_CHECKING:
    import keras

Weights = Mapping[str, np.ndarray]

# Scaling an adapter by LORA_ALPHA / rank keeps the best learning rate about the same at every rank.
LORA_ALPHA = 32


def own_weights(model: keras.Model) -> list[keras.Variable]:
    """Return the weights to save: all but the frozen ones of the base, in layers named base_…."""
    return [w for w in model.weights if w.trainable or not w.path.startswith("base_")]


def get_weights(network: keras.Model) -> Weights:
    """Return the network's `own_weights` as NumPy arrays, by path."""
    own = own_weights(network)
    weights = {weight.path: weight.numpy() for weight in own}
    if len(weights) < len(own):
        raise RuntimeError(f"Two weights of {network.name} share a path. Name its layers apart.")
    return weights


def set_weights(network: keras.Model, weights: Weights) -> None:
    """Assign the network's `own_weights`. Raise a `ZooError` if a path or a shape differs."""
    expected = {weight.path: tuple(weight.shape) for weight in own_weights(network)}
    check_fit(weights, expected)
    if unknown := weights.keys() - expected.keys():
        raise ZooError(
            f"The saved weights do not fit the model's settings, which have no {min(unknown)}. "
            "Restore the folder from a copy."
        )
    for weight in own_weights(network):
        weight.assign(weights[weight.path].astype(weight.dtype))


def set_base_weights(network: keras.Model, weights: Weights, skip: Container[str]) -> None:
    """Assign pretrained `weights` to the layers named base_…, except adapters and `skip` paths."""
    for weight in network.weights:
        not_in_base = weight.name.startswith("lora_") or not weight.path.startswith("base_")
        if not_in_base or weight.path in skip:
            continue
        if weight.path not in weights or weights[weight.path].shape != tuple(weight.shape):
            raise ZooError(
                f"The base lacks {weight.path.removeprefix('base_')} of shape {weight.shape}, "
                "which its config.json or the settings ask for."
            )
        weight.assign(weights[weight.path].astype(weight.dtype, copy=False))


def inference_weights(weights: Weights) -> dict[str, np.ndarray]:
    """Return the weights as float32, with every adapter folded into its layer's kernel."""
    merged = {path: array.astype(np.float32, copy=False) for path, array in weights.items()}
    for layer in [path.removesuffix("lora_up") for path in weights if path.endswith("lora_up")]:
        down, up = merged.pop(f"{layer}lora_down"), merged.pop(f"{layer}lora_up")
        kernel = merged.get(f"{layer}kernel")
        if kernel is not None and kernel.shape == (len(down), up.shape[1]):
            merged[f"{layer}kernel"] = kernel + down * (LORA_ALPHA / len(up)) @ up
        else:  # so that `check_fit` reports it
            merged.pop(f"{layer}kernel", None)
    return merged


def merged_weights(network: keras.Model) -> dict[str, np.ndarray]:
    """Return a copy of all the network's weights, with every adapter folded into its kernel."""
    return inference_weights({weight.path: weight.numpy() for weight in network.weights})


def check_fit(weights: Weights, shapes: Mapping[str, Sequence[int]]) -> None:
    """Raise a `ZooError` unless there is a weight of the given shape at each path in `shapes`."""
    for path, shape in sorted(shapes.items()):
        if (found := weights[path].shape if path in weights else None) != tuple(shape):
            raise ZooError(
                f"The saved weights do not fit the model's settings: {path} has shape {found}, "
                f"not {tuple(shape)}. Restore the folder from a copy."
            )


def write_arrays(path: Path, arrays: Weights) -> None:
    """Write named arrays to a safetensors file, atomically."""
    # safetensors writes an array's memory as it lies, whatever its strides.
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(packed))


def read_arrays(path: Path) -> Weights:
    """Read named arrays from a safetensors file. Raise a `ZooError` if it is missing or damaged."""
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise ZooError(f"{path} is missing or damaged ({error}). Restore it from a copy.") from None
