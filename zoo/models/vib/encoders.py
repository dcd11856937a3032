"""The encoder under the head: a BERT-like checkpoint, or a gpt2 model of this zoo."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy

from zoo.errors import ZooError
from zoo.family import CHECKPOINT_FAMILY, Assets, ModelSpec, get_family
from zoo.models.backbone import BackboneConfig
from zoo.storage.assets import pack, unpack
from zoo.storage.folder import MANIFEST, WEIGHTS, open_folder, shipped_names
from zoo.storage.manifest import Base
from zoo.storage.pretrained import bases, bert
from zoo.storage.pretrained import gpt2 as gpt2
from zoo.storage.pretrained.bert import ENCODER, Architecture, SpecialTokens
from zoo.storage.weights import Weights, inference_weights
from zoo.tokenizers.settings import read_settings

INPUTS = {"tokens": "int32", "segments": "int32", "mask": "bool"}
# A copy of a gpt2 model's own weights, so that its folder is free to move or train on.
GPT2_WEIGHTS = "encoder.safetensors"


class EncoderSpec(NamedTuple):
    """An encoder's special tokens (`frame`), and either its BERT sizes or its GPT-2 settings."""

    special_tokens: SpecialTokens
    bert: Architecture | None = None
    gpt2: BackboneConfig | None = None
    prefix: Sequence[int] = ()  # the ids of the text that goes before every input


def read_encoder_spec(assets: Assets) -> EncoderSpec:
    """Read the encoder's description from `assets`. Without assets, return the default sizes."""
    if not assets:
        return EncoderSpec(SpecialTokens([], [], []), Architecture())
    found = unpack(assets, ENCODER)
    spec = EncoderSpec(SpecialTokens(**found["frame"]), prefix=found.get("prefix", ()))
    if "gpt2" in found:
        return spec._replace(gpt2=get_family(CHECKPOINT_FAMILY).config.parse(found["gpt2"]))
    return spec._replace(bert=Architecture(**found["bert"]))


def with_prefix(assets: Assets, ids: Sequence[int]) -> Assets:
    """Return the assets of an encoder that reads the tokens `ids` before every input."""
    return {**assets, ENCODER: pack({**unpack(assets, ENCODER), "prefix": ids})} if ids else assets


def with_layers(assets: Assets, count: int) -> Assets:
    """Return the assets of the encoder's first `count` blocks alone."""
    found = unpack(assets, ENCODER)
    if "bert" not in found:
        raise ZooError("encoder_layers is for BERT-like encoders. Leave it out for a gpt2 model.")
    if count > (most := found["bert"]["layers"]):
        raise ZooError(f"encoder_layers={count} is over the encoder's {most}. Lower it.")
    return {**assets, ENCODER: pack({**found, "bert": {**found["bert"], "layers": count}})}


def input_names(assets: Assets) -> list[str]:
    """Return those of `INPUTS` that the model's encoder reads. GPT-2 has no segments."""
    return [name for name in INPUTS if name != "segments" or not read_encoder_spec(assets).gpt2]


def read_special_tokens(assets: Assets) -> SpecialTokens:
    """Return the encoder's special token ids and its prefix, under its tokenizer's settings."""
    encoder, settings = read_encoder_spec(assets), read_settings(assets)
    first, between, last = encoder.special_tokens
    if first or settings.add_bos_token:  # plain GPT-2 has one token for the start and the end
        first = (first or last) if settings.start is None else [settings.start]
    if settings.end is not None:
        between, last = [settings.end] * len(between), [settings.end]
    return SpecialTokens([*first, *encoder.prefix], between, last)


def context_length(assets: Assets) -> int:
    """Return the most tokens that the encoder can read at once."""
    found = read_encoder_spec(assets)
    architecture = found.bert or gpt2.read_architecture(found.gpt2 or BackboneConfig(), assets)
    return architecture.context_length


def fetch_description(name: str) -> Path | None:
    """Return the folder that describes the checkpoint `name`, or None for a model of this zoo."""
    if name in shipped_names() or (Path(name).expanduser() / MANIFEST).is_file():
        return None
    return bases.fetch(name, weights=False, also=bases.TOKENIZER_FILES)


def open_base(name: str) -> tuple[Assets, Base | None]:
    """Open the encoder `name`. Return its assets, and the checkpoint that has its weights."""
    if not (path := fetch_description(name)):
        return _open_gpt2(name)
    kind = bert.model_type(path)
    if kind in ("gpt2", "GPT2Backbone"):
        return _open_gpt2(name if bases.is_checkpoint(name) else str(path))
    if kind not in bert.MODEL_TYPES:
        kinds = ", ".join(bert.MODEL_TYPES)
        raise ZooError(f"{name} is a {kind} model. The encoder can be {kinds} or gpt2.")
    return bert.read_assets(name, path), bases.identify(name)


def _open_gpt2(name: str) -> tuple[Assets, Base | None]:
    """Return the encoder assets and base of a gpt2 model, with a copy of its own weights."""
    folder = open_folder(name)
    config = folder.spec.config
    if folder.manifest.family != CHECKPOINT_FAMILY:
        raise ZooError(f"{name} is a {folder.manifest.family} model. A gpt2 one can be the base.")
    end = [gpt2.read_vocabulary(folder.spec.assets).end]
    settings = config.model_dump(mode="json", include=set(config.structural()) - {"base"})
    described = {"frame": SpecialTokens([], end, end)._asdict(), "gpt2": settings}
    own = {ENCODER: pack(described), GPT2_WEIGHTS: (folder.path / WEIGHTS).read_bytes()}
    return {**folder.spec.assets, **own}, folder.spec.base


def read_base(spec: ModelSpec) -> Weights:
    """Return the encoder's pretrained weights by path, or {} if it has no base."""
    found = read_encoder_spec(spec.assets)
    if found.gpt2:
        return _gpt2_weights(
            ModelSpec(get_family(CHECKPOINT_FAMILY), found.gpt2, spec.assets, spec.base)
        )
    if not (found.bert and spec.base):
        return {}
    return bert.read_weights(bases.locate(spec.base), found.bert)


def _gpt2_weights(spec: ModelSpec) -> Weights:
    """Return a gpt2 encoder's weights by path, with its adapters merged in."""
    try:
        own: Any = safetensors.numpy.load(spec.assets[GPT2_WEIGHTS])
    except safetensors.SafetensorError:
        raise ZooError(f"The model's {GPT2_WEIGHTS} is damaged. Restore it from a copy.") from None
    return inference_weights(
        {**(spec.family.read_base(spec) if spec.config.tuning != "full" else {}), **own}
    )
