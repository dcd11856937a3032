"""The int8 runtime: a network's cores as one LiteRT model, and the export's graph around them.

That graph is traced from the family's own signatures, with a call to LiteRT wherever they run a
core. So tokenising, attention, decoding and every option have no second implementation.
"""

import contextlib
import functools
import io
import os
import shutil
import threading
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import script_ops

from zoo.cli.terminal import without_native_notes
from zoo.export.cores import Core, use_core_runner
from zoo.family import Graph

CORES, TOKEN = "cores.tflite", "token.txt"

_loaded: weakref.WeakValueDictionary[str, "Cores"] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def save(build: Callable[[], Graph], path: Path) -> None:
    """Write the graph that `build` traces as a SavedModel, with its cores beside it."""
    token, cores = f"zoo-{uuid.uuid4().hex}", dict[str, Any]()

    def call_litert(name: str, core: Core, rows: list[tf.Tensor]) -> tf.Tensor:
        if name not in cores:
            specs = [tf.TensorSpec([None, x.shape[1]], name=f"x{i}") for i, x in enumerate(rows)]
            with tf.init_scope(), use_core_runner(None):
                cores[name] = tf.function(lambda *xs: {"y": core(*xs)}).get_concrete_function(
                    *specs
                )
        (y,) = tf.raw_ops.PyFuncStateless(input=rows, token=f"{token}/{name}", Tout=[tf.float32])
        return tf.ensure_shape(y, [None, cores[name].structured_outputs["y"].shape[1]])

    with use_core_runner(call_litert):
        _save_with_used_variables(build(), path)
    _save_with_used_variables(Graph(cores, tf.Module()), path / "float")
    converter = tf.lite.TFLiteConverter.from_saved_model(str(path / "float"))
    # Weights become int8 with a scale per output. Inputs are quantised per row at run time.
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    with without_native_notes(), contextlib.redirect_stdout(io.StringIO()):
        (path / CORES).write_bytes(converter.convert())
    shutil.rmtree(path / "float")
    (path / TOKEN).write_text(token)


def _save_with_used_variables(graph: Graph, path: Path) -> None:
    used = {id(v): v for function in graph.signatures.values() for v in function.variables}
    graph.save(path, list(used.values()))


def load(path: Path) -> Any:
    """Load the int8 SavedModel in `path`, and connect it to its LiteRT cores."""
    token = (path / TOKEN).read_text()
    with _loading:
        if (cores := _loaded.get(token)) is None:
            cores = _loaded[token] = Cores(path / CORES, token)
    loaded = tf.saved_model.load(str(path))
    loaded.cores = cores
    return loaded


class Cores:
    """A LiteRT interpreter that serves an int8 graph's calls for as long as this object lives."""

    def __init__(self, path: Path, token: str) -> None:
        from ai_edge_litert.interpreter import Interpreter

        threads = int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or _default_thread_count()
        with without_native_notes():
            # Load from memory, because an export may be deleted while it serves.
            interpreter = Interpreter(model_content=path.read_bytes(), num_threads=threads)
            interpreter.allocate_tensors()
        lock = threading.Lock()  # an interpreter runs one thing at a time
        self.calls = {
            f"{token}/{name}": functools.partial(
                _run_litert_signature, interpreter.get_signature_runner(name), lock
            )
            for name in interpreter.get_signature_list()
        }
        # TensorFlow looks up a PyFunc's token here, and keeps only weak references.
        script_ops._py_funcs._funcs.update(self.calls)


def _default_thread_count() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, 8)  # its threads spin while they wait, and memory is the limit by then


def _run_litert_signature(runner: Any, lock: threading.Lock, *rows: np.ndarray) -> np.ndarray:
    if not len(rows[0]):
        return np.zeros((0, runner.get_output_details()["y"]["shape"][1]), np.float32)
    with lock:
        return runner(**{f"x{i}": x for i, x in enumerate(rows)})["y"]
