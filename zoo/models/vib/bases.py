"""The encoder under the head: a BERT-like checkpoint, or a gpt2 model of this zoo."""

from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy

from zoo import bases
from zoo.assets import pack, unpack
from zoo.errors import ZooError
from zoo.family import Assets, Blueprint, get_family
from zoo.folder import MANIFEST, WEIGHTS, open_folder, shipped_names
from zoo.manifest import Base
from zoo.models.gpt2 import checkpoint as gpt2
from zoo.models.gpt2.config import GPT2Config
from zoo.models.vib import checkpoint
from zoo.models.vib.checkpoint import Frame, Shape
from zoo.tokenizers.settings import read_settings
from zoo.weights import Weights

ENCODER = "encoder.json.gz"
# A copy of a gpt2 model's own weights, so that its folder is free to move or train on.
GPT2_WEIGHTS = "encoder.safetensors"


class Description(NamedTuple):
    frame: Frame
    bert: Shape | None = None
    gpt2: GPT2Config | None = None


def describe(assets: Assets) -> Description:
    if not assets:
        return Description(Frame([], [], []), Shape())
    found = unpack(assets, ENCODER)
    if "gpt2" in found:
        return Description(Frame(**found["frame"]), gpt2=GPT2Config.parse(found["gpt2"]))
    return Description(Frame(**found["frame"]), Shape(**found["bert"]))


def read_frame(assets: Assets) -> Frame:
    """The architecture's frame, with the start and end tokens of its tokenizer's settings."""
    (first, between, last), settings = describe(assets).frame, read_settings(assets)
    if first or settings.add_bos_token:  # plain GPT-2 has one token for the start and the end
        first = (first or last) if settings.start is None else [settings.start]
    if settings.end is not None:
        between, last = [settings.end] * len(between), [settings.end]
    return Frame(first, between, last)


def context_length(assets: Assets) -> int:
    found = describe(assets)
    shape = found.bert or gpt2.read_shape(found.gpt2 or GPT2Config(), assets)
    return shape.context_length


def open_base(name: str) -> tuple[Assets, Base | None]:
    """The assets that describe the encoder `name`, and the checkpoint that has its weights."""
    if name in shipped_names() or (Path(name).expanduser() / MANIFEST).is_file():
        return _open_gpt2(name)
    path = bases.fetch(name, weights=False, also=bases.TOKENIZER_FILES)
    kind = checkpoint.kind_of(path)
    if kind in ("gpt2", "GPT2Backbone"):
        return _open_gpt2(name if bases.is_checkpoint(name) else str(path))
    if kind not in checkpoint.KINDS:
        kinds = ", ".join(checkpoint.KINDS)
        raise ZooError(f"{name} is a {kind} model. The encoder can be {kinds} or gpt2.")
    try:
        shape = checkpoint.read_shape(name, path)
        frame, tokenizer = checkpoint.read_tokenizer(path, shape)
    except ZooError:
        raise
    except (OSError, LookupError, StopIteration, TypeError, ValueError, AttributeError) as error:
        raise ZooError(f"{name} is not a whole {kind} checkpoint ({error!r}).") from None
    described = {"frame": frame._asdict(), "bert": shape._asdict()}
    return {ENCODER: pack(described), **tokenizer}, bases.identify(name)


def _open_gpt2(name: str) -> tuple[Assets, Base | None]:
    folder = open_folder(name)
    if not isinstance(config := folder.blueprint.config, GPT2Config):
        raise ZooError(f"{name} is a {folder.manifest.family} model. A gpt2 one can be the base.")
    end = [gpt2.read_vocabulary(folder.blueprint.assets).end]
    settings = config.model_dump(mode="json", include=set(config.structural()) - {"base"})
    described = {"frame": Frame([], end, end)._asdict(), "gpt2": settings}
    own = {ENCODER: pack(described), GPT2_WEIGHTS: (folder.path / WEIGHTS).read_bytes()}
    return {**folder.blueprint.assets, **own}, folder.blueprint.base


def read_base(blueprint: Blueprint) -> Weights:
    found = describe(blueprint.assets)
    if found.gpt2:
        return _gpt2_weights(
            Blueprint(get_family("gpt2"), found.gpt2, blueprint.assets, blueprint.base)
        )
    if not (found.bert and blueprint.base):
        return {}
    return checkpoint.read_weights(bases.locate(blueprint.base), found.bert)


def _gpt2_weights(blueprint: Blueprint) -> Weights:
    from zoo.lora import merge_adapters

    try:
        own: Any = safetensors.numpy.load(blueprint.assets[GPT2_WEIGHTS])
    except safetensors.SafetensorError:
        raise ZooError(f"The model's {GPT2_WEIGHTS} is damaged. Restore it from a copy.") from None
    return {weight.path: weight.numpy() for weight in merge_adapters(blueprint.network(own))}
