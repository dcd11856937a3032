"""Base models: other people's checkpoints, on the Hugging Face Hub, on Kaggle or in a folder."""

import hashlib
import json
import logging
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.runtime.engine import require_tensorflow
from zoo.storage.manifest import Base
from zoo.storage.pretrained import local_bases

log = logging.getLogger(__name__)

HUB, KAGGLE = "hf://", "kaggle://"
CONFIG = "config.json"

# These cover Hugging Face's layout and a Keras preset's. No pickle is ever fetched or read.
_DESCRIPTION = [CONFIG, "vocab.json", "merges.txt", "tokenizer.json", "assets/tokenizer/*"]
_WEIGHTS = ["model.safetensors", "model-*.safetensors", "model.weights.h5"]
_INDEXES = ["model.safetensors.index.json", "metadata.json"]
# Only a new model reads these. A saved one has its tokenizer in its own folder.
TOKENIZER_FILES = (
    "vocab.txt",
    "sentencepiece.bpe.model",
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "generation_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
)


def is_checkpoint(name: str | os.PathLike[str]) -> bool:
    """Return whether `name` is a Hub or Kaggle address, or a folder with a config.json."""
    return str(name).startswith((HUB, KAGGLE)) or (Path(name).expanduser() / CONFIG).is_file()


def fetch(
    name: str, revision: str | None = None, *, weights: bool = True, also: Sequence[str] = ()
) -> Path:
    """Return a checkpoint's folder, downloaded if needed. Without `weights`, it may lack them.

    The files in `also` are downloaded too, but a cached checkpoint is used without them.
    """
    if name.startswith(HUB):
        needed = [*_DESCRIPTION, *((*_WEIGHTS, *_INDEXES) if weights else ())]
        return _download_from_hub(name, revision, needed, also)
    return Path(name).expanduser() if _is_local(name) else _download_from_kaggle(name, revision)


def identify(name: str) -> Base:
    """Fetch the checkpoint `name`, and return its current revision and digest as a `Base`.

    The location of a local folder is recorded, so that `locate` can find it later.
    """
    path = fetch(name)
    digest = _hash_weights(name, path)
    if _is_local(name):
        base = Base(name=str(path.resolve()), revision=digest[:12], sha256=digest)
        local_bases.remember(base, path)
        return base
    # Both clients name the folder after the revision.
    return Base(name=name.partition("@")[0], revision=path.name, sha256=digest)


def locate(base: Base) -> Path:
    """Return the folder whose weights match the digest of `base`, downloading it if needed."""
    if base.is_local:
        paths = [path for path in local_bases.candidates(base) if weight_files(path)]
    else:
        paths = [fetch(base.name, base.revision)]
    for path in paths:
        if _hash_weights(base.name, path) == base.sha256:
            if base.is_local:
                local_bases.remember(base, path)
            return path
    advice = f" Set {local_bases.PATH_VARIABLE} to the folder that holds it." * base.is_local
    if not paths:
        raise ZooError(f"The model's base, {base.name}, is missing.{advice}")
    raise ZooError(
        f"The model was trained on revision {base.revision} of {base.name}, but {paths[0]} holds "
        f"other weights. Restore that revision: on any other, the answers would be wrong.{advice}"
    )


def read_json(path: Path) -> Any:
    """Parse a checkpoint's JSON file. Raise a ZooError if it is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ZooError(f"The base's {path} is missing or damaged ({error}).") from None


def _is_local(name: str) -> bool:
    return Path(name).expanduser().is_dir()


def weight_files(folder: Path) -> list[Path]:
    """Return the safetensors and Keras weight files in `folder`, sorted."""
    return sorted(path for pattern in _WEIGHTS for path in folder.glob(pattern))


def _hash_weights(name: str, folder: Path) -> str:
    if not (paths := weight_files(folder)):
        raise ZooError(
            f"{name} has no model.safetensors or model.weights.h5. If it has only PyTorch's .bin, "
            "save it again with transformers' save_pretrained, and give that folder."
        )
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _download_from_hub(
    name: str, revision: str | None, needed: list[str], also: Sequence[str]
) -> Path:
    """Download a snapshot and return its folder. Fall back on the cache if the Hub fails."""
    import huggingface_hub as hub
    from huggingface_hub.utils import tqdm

    class DelayedBar(tqdm):
        """A progress bar that waits a second, so that it shows downloads but not cache hits."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "delay": 1, "disable": None})

    repository, _, named = name.removeprefix(HUB).partition("@")
    revision = revision or named or "main"
    try:
        return Path(
            hub.snapshot_download(
                repository,
                revision=revision,
                allow_patterns=[*needed, *also],
                tqdm_class=DelayedBar,
            )
        )
    except hub.errors.HFValidationError:
        raise ZooError(f"{name} is not of the form hf://OWNER/NAME[@REVISION].") from None
    except (OSError, hub.errors.HTTPError) as error:
        unknown = isinstance(error, hub.errors.RevisionNotFoundError)
        if not unknown and (path := _cached_snapshot(repository, revision, needed, also)):
            return path
        raise ZooError(_download_error_message(error, repository, revision)) from None


def _cached_snapshot(
    repository: str, revision: str, needed: list[str], also: Sequence[str]
) -> Path | None:
    """Return the cached snapshot of `revision` if it has the `needed` files, or else None."""
    import huggingface_hub as hub

    def has_files(snapshot: Path, patterns: list[str]) -> bool:
        try:
            hub.snapshot_download(
                repository, revision=snapshot.name, allow_patterns=patterns, local_files_only=True
            )
        except OSError:
            return False
        return (snapshot / CONFIG).is_file()

    home = Path(hub.constants.HF_HUB_CACHE) / _hub_cache_folder_name(repository)
    ref = home / "refs" / revision
    snapshots = [home / "snapshots" / (ref.read_text() if ref.is_file() else revision)]
    if revision == "main" and not ref.is_file():
        # A download by commit, which is how a saved model fetches its base, records no branch.
        snapshots = sorted(
            home.glob("snapshots/*"),
            key=lambda path: (bool(weight_files(path)), path.stat().st_mtime),
            reverse=True,
        )
    path = next((snapshot for snapshot in snapshots if has_files(snapshot, needed)), None)
    if path and not has_files(path, [*also]):
        log.warning(
            "The cached copy of %s lacks some of its tokenizer's files, which cannot be downloaded "
            "now. Any settings in them are not applied.",
            repository,
        )
    return path


def _hub_cache_folder_name(repository: str) -> str:
    return f"models--{repository.replace('/', '--')}"


def _download_error_message(error: Exception, repository: str, revision: str) -> str:
    import huggingface_hub as hub

    if isinstance(error, hub.errors.GatedRepoError):  # which is a RepositoryNotFoundError too
        return (
            f"{repository} is a gated model. Ask for access at {hub.constants.ENDPOINT}/"
            f"{repository}, and run `hf auth login` with the account that has it."
        )
    if isinstance(error, hub.errors.RepositoryNotFoundError | hub.errors.RevisionNotFoundError):
        return (
            f"The Hugging Face Hub has no {repository} at {revision}. Check the name or, if the "
            "model is private, run `hf auth login`."
        )
    files = (
        f"--include={each}" for each in (*_DESCRIPTION, *TOKENIZER_FILES, *_WEIGHTS, *_INDEXES)
    )
    command = shlex.join(["hf", "download", repository, f"--revision={revision}", *files])
    return (
        f"{HUB}{repository} is not on this machine, and cannot be downloaded "
        f"({type(error).__name__}). Where there is a network, run\n\n  {command}\n\nand copy the "
        f"folder ~/.cache/huggingface/hub/{_hub_cache_folder_name(repository)} from there into "
        f"{hub.constants.HF_HUB_CACHE} here."
    )


def _download_from_kaggle(name: str, revision: str | None) -> Path:
    require_tensorflow(f"The base {name}, which is neither a folder nor on the Hub,")
    import kagglehub
    import keras_nlp

    handle = keras_nlp.models.Backbone.presets.get(name, {}).get("kaggle_handle", name)
    if not handle.startswith(KAGGLE):
        raise ZooError(f"The base {name!r} is not hf://OWNER/NAME, a Keras preset or a folder.")
    parts = handle.removeprefix(KAGGLE).split("/")
    handle = "/".join([*parts[:4], revision] if revision else parts)
    try:
        return Path(kagglehub.model_download(handle))
    except (OSError, ValueError) as error:
        raise ZooError(
            f"{name} is not on this machine, and cannot be downloaded ({type(error).__name__}). "
            f"Where there is a network, call kagglehub.model_download({handle!r}), and copy "
            "~/.cache/kagglehub from there to the same place here."
        ) from None
