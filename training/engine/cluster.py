"""The devices and machines that train one model together, on tf.distribute."""

import functools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.errors import ZooError

_LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


class Cluster:
    """Every worker makes the same calls in the same order. Only the chief touches the run."""

    def __init__(self, strategy: tf.distribute.Strategy, workers: int = 1) -> None:
        self.strategy, self.workers = strategy, workers
        self.replicas: int = strategy.num_replicas_in_sync
        self.is_chief: bool = workers == 1 or strategy.extended.should_checkpoint

    def any(self, *flags: bool) -> list[bool]:
        """Which of the flags some worker has raised."""
        if self.workers == 1:
            return list(flags)
        return (self._count(tf.constant(flags, tf.int64)).numpy() > 0).tolist()

    @tf.function
    def _count(self, flags: tf.Tensor) -> tf.Tensor:
        return self.strategy.reduce("SUM", self.strategy.run(tf.identity, (flags,)), axis=None)

    def run_on_chief(self, work: Callable[[], Any]) -> Any:
        """What `work` gives on the chief, which JSON must be able to hold, or its complaint."""
        if self.workers == 1:
            return work()
        try:
            outcome = {"value": work() if self.is_chief else None}
        except ZooError as error:
            outcome = {"error": str(error)}
        outcome = json.loads(self.broadcast(json.dumps(outcome).encode()))
        if "error" in outcome:
            raise ZooError(outcome["error"])
        return outcome["value"]

    def broadcast(self, content: bytes) -> bytes:
        """The chief's `content`, so that the machines need share no disk."""
        (size,) = self._first(np.array([len(content)], np.int64))
        padded = content[:size].ljust(size + -size % 8, b"\0")
        return self._first(np.frombuffer(padded, np.int64)).tobytes()[:size]

    def _first(self, values: np.ndarray) -> np.ndarray:
        own = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(values * (context.replica_id_in_sync_group == 0))
        )
        return self.strategy.reduce("SUM", own, axis=None).numpy()

    @contextmanager
    def reporting_lost_workers(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            if self.workers == 1 or not (isinstance(error, _LOST) or "ollective" in error.message):
                raise
            raise ZooError(
                "Another worker has stopped. Start them all again with --resume."
            ) from None


def current_cluster() -> Cluster:
    """The workers that TF_CONFIG names, or else this machine's GPUs or logical CPUs."""
    if (workers := count_workers()) > 1:
        return _cluster(workers)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) == 1:
        return Cluster(tf.distribute.get_strategy())
    return _mirrored(tuple(device.name for device in devices))


@functools.cache  # a second strategy would use the first one's keys for its collective ops
def _mirrored(devices: tuple[str, ...]) -> Cluster:
    return Cluster(tf.distribute.MirroredStrategy(devices))


def count_workers() -> int:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster", {})
        if cluster:
            cluster[config["task"]["type"]][config["task"]["index"]]
            if cluster.keys() <= {"chief", "worker"}:
                return sum(map(len, cluster.values()))
        else:
            return 1
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise ZooError(
        'TF_CONFIG must be like {"cluster": {"worker": ["HOST:PORT", "HOST:PORT"]}, "task": '
        '{"type": "worker", "index": 0}}, with workers and at most a chief.'
    )


@functools.cache
def _cluster(workers: int) -> Cluster:
    try:
        return Cluster(tf.distribute.MultiWorkerMirroredStrategy(), workers)
    except RuntimeError as error:
        raise ZooError(
            f"Cannot join the workers of TF_CONFIG ({error}). In a script, train before anything "
            "else uses TensorFlow."
        ) from None


def sum_over_replicas(values: Any) -> Any:
    """In a step, each of the tensors summed over the replicas."""
    context = tf.distribute.get_replica_context()
    return values if context.num_replicas_in_sync == 1 else context.all_reduce("SUM", values)
