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

_LOST_WORKER_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


class Cluster:
    """A tf.distribute strategy, with the means for its workers to agree.

    Every worker must make the same calls in the same order. Only the chief touches the run's
    folder.
    """

    def __init__(self, strategy: tf.distribute.Strategy, workers: int = 1) -> None:
        self.strategy, self.workers = strategy, workers
        self.replicas: int = strategy.num_replicas_in_sync
        self.is_chief: bool = workers == 1 or strategy.extended.should_checkpoint

    def any(self, *flags: bool) -> list[bool]:
        """Return, for each flag, whether it is true on any worker."""
        if self.workers == 1:
            return list(flags)
        return (self._sum_flags(tf.constant(flags, tf.int64)).numpy() > 0).tolist()

    @tf.function
    def _sum_flags(self, flags: tf.Tensor) -> tf.Tensor:
        return self.strategy.reduce("SUM", self.strategy.run(tf.identity, (flags,)), axis=None)

    def run_on_chief(self, work: Callable[[], Any]) -> Any:
        """Call `work` on the chief only, and return its result on every worker.

        The result must be JSON-serialisable. A `ZooError` is raised on every worker too.
        """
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
        """Return the chief's `content` on every worker, so that the machines need share no disk."""
        (size,) = self._from_first_replica(np.array([len(content)], np.int64))
        padded = content[:size].ljust(size + -size % 8, b"\0")
        return self._from_first_replica(np.frombuffer(padded, np.int64)).tobytes()[:size]

    def _from_first_replica(self, values: np.ndarray) -> np.ndarray:
        per_replica = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(values * (context.replica_id_in_sync_group == 0))
        )
        return self.strategy.reduce("SUM", per_replica, axis=None).numpy()

    @contextmanager
    def reporting_lost_workers(self) -> Iterator[None]:
        """Turn a failure to reach another worker inside this block into a `ZooError`."""
        try:
            yield
        except tf.errors.OpError as error:
            if self.workers == 1 or not (
                isinstance(error, _LOST_WORKER_ERRORS) or "ollective" in error.message
            ):
                raise
            raise ZooError(
                "Another worker has stopped. Start them all again with --resume."
            ) from None


def current_cluster() -> Cluster:
    """Return the cluster of TF_CONFIG's workers, or else of the local GPUs or logical CPUs."""
    if (workers := count_workers()) > 1:
        return _multi_worker_cluster(workers)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) == 1:
        return Cluster(tf.distribute.get_strategy())
    return _mirrored_cluster(tuple(device.name for device in devices))


@functools.cache  # a second strategy would use the first one's keys for its collective ops
def _mirrored_cluster(devices: tuple[str, ...]) -> Cluster:
    return Cluster(tf.distribute.MirroredStrategy(devices))


def count_workers() -> int:
    """Return the number of workers in TF_CONFIG, with the chief, or 1 if it names no cluster."""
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
def _multi_worker_cluster(workers: int) -> Cluster:
    try:
        return Cluster(tf.distribute.MultiWorkerMirroredStrategy(), workers)
    except RuntimeError as error:
        raise ZooError(
            f"Cannot join the workers of TF_CONFIG ({error}). In a script, train before anything "
            "else uses TensorFlow."
        ) from None


def sum_over_replicas(values: Any) -> Any:
    """Sum each tensor in `values` over all replicas. Call it inside a distributed step."""
    context = tf.distribute.get_replica_context()
    return values if context.num_replicas_in_sync == 1 else context.all_reduce("SUM", values)
