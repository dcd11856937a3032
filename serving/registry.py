"""The model registry, which loads models in the background and switches to their new versions."""

import gc
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from serving.batching import DynamicBatcher
from serving.versions import Version, load_export, warm_up
from zoo import Model, ZooError
from zoo.errors import unknown_name
from zoo.export.homes import export_home
from zoo.export.saved_model import DESCRIPTION, matching_exports, versions
from zoo.family import CHECKPOINT_FAMILY, Family, ModelSpec, get_family
from zoo.runtime.engine import has_tensorflow
from zoo.runtime.options import Runtime
from zoo.storage.folder import (
    MANIFEST,
    WEIGHTS,
    ModelFolder,
    open_folder,
    path_of,
    read_description,
    shipped_names,
)
from zoo.storage.manifest import Manifest
from zoo.storage.pretrained.bases import is_checkpoint

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
RETRY_SECONDS = 60.0  # for a model that has never loaded

ModelOrName = Model | str | os.PathLike[str]


class ServedModel:
    """A model's name, batcher and current version. A request keeps the version it started with.

    On TensorFlow, the versions are the model's numbered exports. On ONNX Runtime, they count from
    1, and each change of the folder's weights or settings makes the next.
    """

    def __init__(self, source: ModelOrName, queue_size: int, runtime: Runtime | None) -> None:
        """Take a loaded model as it is. For a name or folder, read only its description."""
        self.batcher, self.runtime = DynamicBatcher(queue_size), runtime
        self.error = ""  # why it could not load
        self.other_versions: dict[int, str] = {}  # each one's error, or "" if it had none
        self.current: Version | None = None
        self.retired: list[weakref.ref[Version]] = []  # those that may still take memory
        self._defaults: Mapping[str, Any] = {}  # for the tasks of every version
        self._export: Path | None = None  # the served one, on TensorFlow
        self._description: tuple[Manifest, ModelSpec] | None = None
        self._seen: dict[Path, object] = {}
        self._last_scan: object = None  # of the folder's own files
        self._last_tried: object = None  # the same, when they were last loaded
        self._tried_at = -RETRY_SECONDS
        if isinstance(source, Model):
            self.name, self.current, self.export_dirs = source.name, Version.of(source), []
            return
        self.source, self.export_dirs = source, [path_of(source)]
        if self.export_dirs[0].exists():
            self.name = self.export_dirs[0].name
        elif is_checkpoint(source):
            self.name = Path(str(source).partition("@")[0]).name
        elif os.sep in str(source):
            raise ZooError(f"There is no folder {source}.")
        else:
            raise unknown_name("model", str(source), shipped_names())
        self._read_description()

    @property
    def state(self) -> str:
        """Return "available", "failed" or "loading"."""
        return "available" if self.current else "failed" if self.error else "loading"

    @property
    def description(self) -> tuple[Manifest, ModelSpec] | None:
        """Return the model's manifest and spec, or None if they cannot be read yet.

        The folder's manifest is preferred, because a run adds its metrics after exporting.
        """
        if (current := self.current) is None:
            return self._description
        if (in_folder := self._description) and in_folder[0].config == current.manifest.config:
            return in_folder[0], current.spec
        return current.manifest, current.spec

    @property
    def family(self) -> Family | None:
        """Return the model's family, or None if its folder cannot be read yet."""
        if description := self.description:
            return description[1].family
        return get_family(CHECKPOINT_FAMILY) if is_checkpoint(self.source) else None

    def set_defaults(self, options: Mapping[str, Any]) -> None:
        """Take those of `options` that the model has as its defaults. Validate them if possible."""
        self._defaults = options
        if description := self.description:
            spec = self._with_defaults(description[1])
            self._defaults = spec.defaults
            if self.current:
                self.current.spec = spec

    def _with_defaults(self, spec: ModelSpec) -> ModelSpec:
        names = spec.family.option_names
        return spec.with_defaults({k: v for k, v in self._defaults.items() if k in names})

    @property
    def load_order(self) -> tuple[bool, int]:
        """Return a sort key that puts small models first, and those with a pretrained base last."""
        weights = self.export_dirs[0] / WEIGHTS
        on_base = not self._description or bool(self._description[0].base)
        return on_base, weights.stat().st_size if weights.is_file() else 0

    def refresh(self) -> None:
        """Switch to a new version, if there is one that loads."""
        if self._export:
            self._refresh_export(self._export)
        else:
            self._refresh_folder()

    def _refresh_export(self, now: Path) -> None:
        """Switch to a new export, or to an older one if the served export has been deleted."""
        (found, changed), number = self._scan_exports(), int(now.name)
        # The versions in a folder and those in the cache are numbered separately.
        fresh = [path for path in changed if path.parent != now.parent or found[path] >= number]
        if now not in found:
            fresh = [
                path
                for path in found
                if path in changed or not self.other_versions.get(found[path])
            ]
        self._load_first_working(sorted(fresh, key=found.__getitem__, reverse=True))

    def _refresh_folder(self) -> None:
        """Load the folder again once its files have changed, and have then rested for a scan."""
        assert self.current
        number = self.current.number + 1
        # After a failure, any file may be the one that was missing.
        failed = bool(self.other_versions.get(number))
        before, self._last_scan = self._last_scan, self._scan_folder(whole=failed)
        if self._last_scan != before or self._last_scan == self._last_tried:
            return
        self._last_tried, scanned = self._last_scan, self._scan_folder()
        try:
            self._load_folder(open_folder(self.export_dirs[0]), number)
            self._last_tried = scanned
        except Exception as error:
            self._record_failure(number, self.export_dirs[0], error)

    def start(self) -> None:
        """Try to load the first version. After a failure, retry only on a change or a timeout."""
        tried, self._last_tried = self._last_tried, self._scan_folder()
        changed = self._scan_exports()[1] or tried != self._last_tried
        if not changed and time.monotonic() - self._tried_at < RETRY_SECONDS:
            return
        before = self.error
        try:
            self._load_first_version()
            self.error = ""
        except Exception as error:  # nothing that one model does may stop the others
            self.error = _error_message(error)
            if self.error != before:
                log.error("%s cannot be served: %s", self.name, self.error)
        self._tried_at = time.monotonic()

    def _load_first_version(self) -> None:
        """Load a folder of exports alone, or a model folder on its runtime. Raise if that fails."""
        home = self.export_dirs[0]
        if (home / MANIFEST).exists() or not (paths := list(versions(home))):
            folder = open_folder(self.source)
            self.export_dirs = list(dict.fromkeys([folder.path, export_home(folder)]))
            if folder.path != home:  # a checkpoint, which now has a folder in the cache
                self._read_description()
                self._last_tried = self._scan_folder()
            if self._runtime_for(folder) != "savedmodel":
                return self._load_folder(folder, 1)
            paths = matching_exports(folder)
            self._scan_exports()
        elif self.runtime not in (None, "savedmodel"):
            log.warning("%s holds only SavedModels, and so it runs on TensorFlow.", home)
        self._load_first_working(paths)
        if not self.current:
            raise ZooError(self.other_versions[int(paths[0].name)])

    def _runtime_for(self, folder: ModelFolder) -> Runtime:
        """Return the runtime that was asked for or, by default, the SavedModel if it can run."""
        if self.runtime is None and has_tensorflow() and "savedmodel" in folder.runtimes:
            return "savedmodel"
        if self.runtime is None or (self.runtime == "int8" and not folder.spec.has_int8):
            return folder.runtimes[0]
        return self.runtime

    def _load_folder(self, folder: ModelFolder, number: int) -> None:
        """Serve the folder as it is now, on ONNX Runtime."""
        model = Model(folder, self._runtime_for(folder))
        warm_up(model)
        self._read_description()
        version = Version.of(model, number)
        version.spec = self._with_defaults(version.spec)
        self._switch_to(version)

    def _scan_folder(self, whole: bool = False) -> object:
        """Return the sizes and times of the files that decide the answers, or of all files."""
        home = self.export_dirs[0]
        assets = self._description[0].assets if self._description else []
        return _file_stats(
            home.rglob("[!.]*") if whole else (home / n for n in (MANIFEST, WEIGHTS, *assets))
        )

    def _scan_exports(self) -> tuple[dict[Path, int], list[Path]]:
        """Return the exports' version numbers by path, and the paths changed since last time."""
        found = {
            path: number for home in self.export_dirs for path, number in versions(home).items()
        }
        before, self._seen = self._seen, {path: _file_stats(path.rglob("*")) for path in found}
        self._read_description()
        return found, [path for path in found if before.get(path) != self._seen[path]]

    def _read_description(self) -> None:
        """Reread the manifest and spec from the model's folder or an export, ignoring errors."""
        home = self.export_dirs[0]
        exports = (path / DESCRIPTION for path in versions(home))
        with suppress(ZooError, OSError):  # loading will report it
            if path := next((p for p in (home / MANIFEST, *exports) if p.is_file()), None):
                self._description = read_description(path)

    def _load_first_working(self, paths: list[Path]) -> None:
        """Serve the first export in `paths` that loads, and record the errors of earlier ones."""
        for path in paths:
            try:
                version = load_export(path)
                version.spec = self._with_defaults(version.spec)
            except Exception as error:  # TensorFlow raises many kinds for a damaged export
                self._record_failure(int(path.name), path, error)
                continue
            self._export = path
            return self._switch_to(version)

    def _record_failure(self, number: int, path: Path, error: Exception) -> None:
        reason = f"{path} does not load: {_error_message(error)}"
        if self.other_versions.get(number) != reason:
            log.error("%s: %s", self.name, reason)
        self.other_versions = {**self.other_versions, number: reason}

    def _switch_to(self, version: Version) -> None:
        others = {**self.other_versions, **({self.current.number: ""} if self.current else {})}
        others.pop(version.number, None)
        if self.current:
            self.retired.append(weakref.ref(self.current))
        self.current, self.other_versions = version, others
        log.info("%s is available, at version %d.", self.name, version.number)


def _file_stats(paths: Iterable[Path]) -> object:
    """Return the files' sizes and times, so that a half-copied model is tried again."""
    with suppress(OSError):
        return sorted((str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.exists())
    return None


def _error_message(error: Exception) -> str:
    return str(error) if isinstance(error, ZooError) else f"{type(error).__name__}: {error}"[:500]


class Registry:
    """Holds the served models by name, and keeps them loaded and up to date."""

    def __init__(
        self,
        sources: Iterable[ModelOrName],
        queue_size: int,
        runtime: Runtime | None,
        options: Mapping[str, Any],
    ) -> None:
        self.models: dict[str, ServedModel] = {}
        self.closed = threading.Event()
        for served in (ServedModel(source, queue_size, runtime) for source in sources):
            if self.models.setdefault(served.name, served) is not served:
                raise ZooError(f"Two models are named {served.name!r}. Rename one's folder.")
        if options:
            self._set_defaults(options)

    def _set_defaults(self, options: Mapping[str, Any]) -> None:
        families = [served.family for served in self.models.values()]
        known = dict.fromkeys(name for each in families if each for name in each.option_names)
        for name in options:
            if name not in known and all(families):
                raise unknown_name("option", name, known)
        for served in self.models.values():
            served.set_defaults(options)

    def watch(self, before_loading: Callable[[], object]) -> None:
        """Start a thread that loads the models, and another that polls for new versions.

        They are separate so that a slow download delays no other model's new version. The loading
        thread calls `before_loading` first.
        """
        if watched := sorted(
            (m for m in self.models.values() if m.export_dirs), key=lambda m: m.load_order
        ):
            threading.Thread(
                target=self._load_all, args=(before_loading, watched), daemon=True
            ).start()
            threading.Thread(target=self._poll_versions, args=(watched,), daemon=True).start()

    def _load_all(self, before_loading: Callable[[], object], waiting: list[ServedModel]) -> None:
        """Call `before_loading`, then retry until every model loads or the registry closes."""
        before_loading()
        while waiting and not self.closed.is_set():
            for served in waiting:
                with suppress(OSError):  # the folder can vanish while it is replaced
                    served.start()
            waiting = [served for served in waiting if not served.current]
            self.closed.wait(POLL_SECONDS)

    def _poll_versions(self, watched: list[ServedModel]) -> None:
        """Switch loaded models to their new versions, until the registry closes."""
        while not self.closed.wait(POLL_SECONDS):
            for served in watched:
                if served.current:
                    with suppress(OSError):
                        served.refresh()
                if served.retired:
                    served.retired = [version for version in served.retired if version()]
                    # An engine's functions form cycles, which Python seldom looks for by itself.
                    gc.collect()
