"""Running a model on ONNX Runtime, with its text processing on NumPy."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

from zoo.errors import ZooError
from zoo.family import ModelSpec
from zoo.runtime import numpy_ops
from zoo.runtime.backend import Array, Arrays, ArraySpec, Backend, Signature
from zoo.runtime.engine import Engine
from zoo.runtime.onnx_import import onnxruntime
from zoo.tokenizers import tokenizer_class

MAX_DEFAULT_THREADS = 8  # beyond that, memory bandwidth is the limit

_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_run_options: ContextVar[Any] = ContextVar("run_options", default=None)
_backends: "weakref.WeakSet[OnnxBackend]" = weakref.WeakSet()


class Graphs(Protocol):
    """A model's converted functions, wherever they are stored."""

    def __contains__(self, name: str) -> bool:
        """Say whether there is such a function. An earlier release's graphs may lack it."""

    def graph(self, name: str) -> str | bytes:
        """Return the path or the contents of a function's ONNX file."""

    def initializers(self, name: str) -> Mapping[str, np.ndarray]:
        """Return the weights that the function's file names but does not hold."""


class Session:
    """One converted function, ready to run."""

    def __init__(self, graph: str | bytes, weights: Mapping[str, np.ndarray], threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        options.intra_op_num_threads = threads
        # Otherwise this session's idle threads would take cores from the next one's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        arrays = [np.asarray(array, order="C") for array in weights.values()]
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, arrays))
        if values:
            options.add_external_initializers(list(weights), values)
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.inputs = {
            each.name: np.dtype(_DTYPES.get(each.type, each.type[len("tensor(") : -1]))
            for each in self.session.get_inputs()
        }
        self.outputs = [each.name for each in self.session.get_outputs()]
        # ONNX does not let an output have an input's name.
        self.output_keys = [name.removeprefix("new_") for name in self.outputs]

    def __call__(self, inputs: Arrays) -> Arrays:
        feed = {name: np.asarray(inputs[name], dtype, "C") for name, dtype in self.inputs.items()}
        outputs = self.session.run(self.outputs, feed, _run_options.get())
        return dict(zip(self.output_keys, outputs, strict=True))


class OnnxBackend(Backend):
    """Runs signatures eagerly. A function's session is made at its first call."""

    ops = numpy_ops

    def __init__(self, graphs: Graphs, threads: int | None) -> None:
        self.graphs, self.threads = graphs, threads or _default_threads()
        self._sessions: dict[str, Session] = {}
        self._single_threaded: set[str] = set()
        self._lock = threading.Lock()
        self._running: list[str] = []  # an entry for each call in progress
        _backends.add(self)

    def call(self, name: str, /, **inputs: Array) -> Arrays:
        self._running.append(name)
        try:
            return (self._sessions.get(name) or self._open(name))(inputs)
        finally:
            self._running.pop()

    def _open(self, name: str) -> Session:
        with self._lock:
            if name not in self._sessions:
                if name not in self.graphs:
                    raise ZooError(f"This needs the graph {name}.onnx. Export the model again.")
                weights = self.graphs.initializers(name)
                threads = 1 if name in self._single_threaded else self.threads
                try:
                    self._sessions[name] = Session(self.graphs.graph(name), weights, threads)
                except Exception as error:  # ONNX Runtime's errors have no other base in common
                    reason = str(error).partition("\n")[0][-300:]
                    raise ZooError(
                        f"The model's graph {name}.onnx is damaged, or too new for this ONNX "
                        f"Runtime ({reason}). Delete the model's onnx/ folder, or export it again."
                    ) from None
                del weights
                _release_free_memory()
            return self._sessions[name]

    def after_fork(self) -> None:
        """In a child, give up the sessions that depend on the parent's threads, which are gone.

        An idle session without threads of its own still works, and shares the parent's memory.
        """
        if self.threads == 1 and not self._running:
            return
        for session in self._sessions.values():
            # It is never freed, because its destructor would wait for those threads.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
        self._sessions, self._lock, self._running = {}, threading.Lock(), []

    def signature(
        self, run: Callable[[Arrays], Arrays], inputs: Mapping[str, ArraySpec]
    ) -> Signature:
        return lambda **arrays: run(arrays)

    def map(
        self, function: Callable[[Any], Sequence[Array]], count: Any, empty: Sequence[Array]
    ) -> list[Array]:
        if min(count, self.threads) < 2:
            return super().map(function, count, empty)
        # The pool lasts for one call, so that a fork finds no threads of it.
        with ThreadPoolExecutor(self.threads, "", _run_options.set, (_run_options.get(),)) as pool:
            parts = list(pool.map(function, range(count)))
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def can_keep_outputs(self, name: str) -> bool:
        return name in self.graphs

    def use_one_thread(self, name: str) -> None:
        self._single_threaded.add(name)

    def table(self, values: np.ndarray) -> Array:
        return values

    def tokenizer(self, kind: str, *arguments: Any) -> Any:
        return tokenizer_class(kind, in_graph=False)(*arguments)


class OnnxEngine(Engine):
    """A model's signatures on ONNX Runtime. `threads` is the most that one call may use."""

    def __init__(self, spec: ModelSpec, graphs: Graphs, threads: int | None = None) -> None:
        self.backend = OnnxBackend(graphs, threads)
        self._signatures = spec.signatures(self.backend)

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def __getitem__(self, name: str) -> Signature:
        return self._signatures[name]

    @contextmanager
    def cancellable(self) -> Iterator[Callable[[], None]]:
        options = onnxruntime.RunOptions()
        token = _run_options.set(options)
        try:
            yield lambda: setattr(options, "terminate", True)
        finally:
            _run_options.reset(token)


def _after_fork() -> None:
    for backend in _backends:
        backend.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _release_free_memory() -> None:
    """Have glibc give back what loading has freed, which can be as much as half the weights."""
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(0)


def _default_threads() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, MAX_DEFAULT_THREADS)
