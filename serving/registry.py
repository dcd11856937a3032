"""The served models: loading them in the background, and taking up their new exports."""

import gc
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from serving.batching import DynamicBatcher
from serving.versions import Version, load_version
from zoo import Model, ZooError
from zoo.errors import unknown_name
from zoo.export.saved_model import (
    DESCRIPTION,
    add_int8,
    export_home,
    is_current,
    matching_exports,
    versions,
)
from zoo.family import ModelSpec
from zoo.runtime.options import Runtime
from zoo.storage.folder import (
    MANIFEST,
    WEIGHTS,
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


class Served:
    """A name, and the version that answers under it. A request holds on to the one it found."""

    def __init__(self, source: ModelOrName, queue_size: int, runtime: Runtime) -> None:
        self.batcher, self.runtime = DynamicBatcher(queue_size), runtime
        self.error = ""  # why it could not load
        self.past: dict[int, str] = {}  # other versions, each with its error if it had one
        self.current: Version | None = None
        self.retired: weakref.WeakSet[object] = weakref.WeakSet()  # exports still in memory
        self._described: tuple[Manifest, ModelSpec] | None = None
        self._seen: dict[Path, object] = {}
        self._tried_at = -RETRY_SECONDS
        if isinstance(source, Model):
            self.name, self.current, self.homes = source.name, Version.of(source), []
            return
        self.source, self.homes = source, [path_of(source)]
        if self.homes[0].exists():
            self.name = self.homes[0].name
        elif is_checkpoint(source):
            self.name = Path(str(source).partition("@")[0]).name
        elif os.sep in str(source):
            raise ZooError(f"There is no folder {source}.")
        else:
            raise unknown_name("model", str(source), shipped_names())
        self._describe()

    @property
    def state(self) -> str:
        return "available" if self.current else "failed" if self.error else "loading"

    @property
    def described(self) -> tuple[Manifest, ModelSpec] | None:
        """A run's folder gets its figures after its export, so the card is the folder's."""
        if (current := self.current) is None:
            return self._described
        if (in_folder := self._described) and in_folder[0].config == current.manifest.config:
            return in_folder[0], current.spec
        return current.manifest, current.spec

    @property
    def size(self) -> tuple[bool, int]:
        """To load the small ones first. A base is larger than any model without one."""
        weights = self.homes[0] / WEIGHTS
        on_base = not self._described or bool(self._described[0].base)
        return on_base, weights.stat().st_size if weights.is_file() else 0

    def refresh(self) -> None:
        """Take up a new export, or an older one if the served one has been deleted."""
        assert self.current
        found, changed = self._look()
        now, number = self.current.path, self.current.number
        # The versions in a folder and those in the cache are numbered apart.
        fresh = [path for path in changed if path.parent != now.parent or found[path] >= number]
        if now not in found:
            fresh = [path for path in found if path in changed or not self.past.get(found[path])]
        self._take_first(sorted(fresh, key=found.__getitem__, reverse=True))

    def start(self) -> None:
        """Load a first version. After a failure, it waits for a change or for some time."""
        if not self._look()[1] and time.monotonic() - self._tried_at < RETRY_SECONDS:
            return
        home, before = self.homes[0], self.error
        try:
            paths = [] if (home / MANIFEST).exists() else list(versions(home))
            if not paths:
                folder = open_folder(self.source)
                self.homes = list(dict.fromkeys([folder.path, export_home(folder)]))
                paths = matching_exports(folder)
                self._look()
            self._take_first(paths)
            self.error = "" if self.current else self.past[int(paths[0].name)]
        except Exception as error:  # nothing that one model does may stop the others
            self.error = _reason(error)
            if self.error != before:
                log.error("%s cannot be served: %s", self.name, self.error)
        self._tried_at = time.monotonic()

    def _look(self) -> tuple[dict[Path, int], list[Path]]:
        """The exports with their numbers, and those that have changed since the last look."""
        found = {path: number for home in self.homes for path, number in versions(home).items()}
        before, self._seen = self._seen, {path: _stamp(path) for path in found}
        self._describe()
        return found, [path for path in found if before.get(path) != self._seen[path]]

    def _describe(self) -> None:
        home = self.homes[0]
        exports = (path / DESCRIPTION for path in versions(home))
        with suppress(ZooError, OSError):  # loading will report it
            if path := next((p for p in (home / MANIFEST, *exports) if p.is_file()), None):
                self._described = read_description(path)

    def _quantise(self, path: Path) -> None:
        """Build the int8 runtime if it is wanted, and the export's own weights are at hand."""
        if self.runtime == "int8" and (self.homes[0] / MANIFEST).exists():
            folder = open_folder(self.homes[0])
            if folder.spec.family.has_cores and is_current(folder, path):
                add_int8(folder, path)
                self._seen[path] = _stamp(path)

    def _take_first(self, paths: list[Path]) -> None:
        for path in paths:
            try:
                self._quantise(path)
                version = load_version(path, self.runtime)
            except Exception as error:  # TensorFlow raises many kinds for a damaged export
                reason = f"{path} does not load: {_reason(error)}"
                if self.past.get(int(path.name)) != reason:
                    log.error("%s: %s", self.name, reason)
                self.past = {**self.past, int(path.name): reason}
                continue
            past = {**self.past, **({self.current.number: ""} if self.current else {})}
            past.pop(version.number, None)
            if self.current:
                self.retired.add(self.current.loaded)
            self.current, self.past = version, past
            log.info("%s is available, at version %d.", self.name, version.number)
            return


def _stamp(export: Path) -> object:
    """What changes while an export is being copied in, so that it is tried again."""
    with suppress(OSError):
        return sorted((str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in export.rglob("*"))
    return None


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, ZooError) else f"{type(error).__name__}: {error}"[:500]


class Registry:
    def __init__(self, sources: Iterable[ModelOrName], queue_size: int, runtime: Runtime) -> None:
        self.models: dict[str, Served] = {}
        self.closed = threading.Event()
        for served in (Served(source, queue_size, runtime) for source in sources):
            if self.models.setdefault(served.name, served) is not served:
                raise ZooError(f"Two models are named {served.name!r}. Rename one's folder.")

    def watch(self, first: Callable[[], None]) -> None:
        """Two threads, so that a slow download holds up no other model's new version."""
        if watched := sorted((m for m in self.models.values() if m.homes), key=lambda m: m.size):
            threading.Thread(target=self._load, args=(first, watched), daemon=True).start()
            threading.Thread(target=self._follow, args=(watched,), daemon=True).start()

    def _load(self, first: Callable[[], None], waiting: list[Served]) -> None:
        first()
        while waiting and not self.closed.is_set():
            for served in waiting:
                with suppress(OSError):  # a folder that is being replaced
                    served.start()
            waiting = [served for served in waiting if not served.current]
            self.closed.wait(POLL_SECONDS)

    def _follow(self, watched: list[Served]) -> None:
        while not self.closed.wait(POLL_SECONDS):
            for served in watched:
                if served.current:
                    with suppress(OSError):
                        served.refresh()
            # An export's functions form cycles, and Python seldom looks for those by itself.
            if any(served.retired for served in watched):
                gc.collect()
