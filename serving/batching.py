"""Dynamic batching: each of a model's queues has a thread that runs waiting jobs as a batch."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from werkzeug.exceptions import ClientDisconnected

# After a batch, a queue may pause once for each request in it, up to MAX_PAUSES times.
PAUSE_SECONDS, MAX_PAUSES = 0.002, 15
BUSY_CPU_SHARE = 0.75  # the process counts as busy when it uses this share of a core
# Jobs up to SMALL_COST share a queue. Each further queue's limit is COST_RATIO times higher.
SMALL_COST, COST_RATIO = 512, 4
CHECK_SECONDS = 0.1  # how often a waiting request checks whether its client has left

Cancel = Callable[[], None]


@dataclass(eq=False)
class Job:
    """One request's items, the function to run on them, and the future for their results."""

    run: Callable[[list[Any]], list[Any]]  # returns one result for each item
    items: list[Any]
    # Jobs with equal keys can share a call of `run`, of up to `rows` items. A None key runs alone.
    key: Any = None
    rows: int = 1
    cost: float = 0
    abandoned: Callable[[], bool] = lambda: False
    # `run` is called inside this context manager, which yields a function that cancels it.
    cancellable: Callable[[], AbstractContextManager[Cancel]] = lambda: nullcontext(lambda: None)
    future: Future[list[Any]] = field(default_factory=Future)


class DynamicBatcher:
    """Batches one model's jobs. A job waits only behind jobs of the same kind and similar cost."""

    def __init__(self, queue_size: int) -> None:
        self.queue_size = queue_size
        self.requests = 0  # how many are running or waiting
        self._lock = threading.Lock()
        self._queues: dict[tuple[str, int], _Queue] = {}

    def enter(self) -> bool:
        """Reserve a slot for a request, and return False if all slots are taken."""
        with self._lock:
            free = self.requests < self.queue_size
            self.requests += free
            return free

    def leave(self) -> None:
        """Free a slot that `enter` reserved."""
        with self._lock:
            self.requests -= 1

    def run(self, name: str, job: Job) -> list[Any]:
        """Put `job` in the queue for `name` and its cost, and block until it has its results.

        Raises `ClientDisconnected` if the job is dropped because its client has left.
        """
        key = name, math.ceil(math.log(max(job.cost / SMALL_COST, 1), COST_RATIO))
        with self._lock:
            queue = self._queues[key] = self._queues.get(key) or _Queue()
        queue.add(job)
        while not job.future.done():
            with suppress(TimeoutError):
                return job.future.result(CHECK_SECONDS)
            if job.abandoned():
                queue.drop(job)
        return job.future.result()


class _Queue:
    """A job queue with a worker thread. Jobs that arrive while it is busy form the next batch."""

    def __init__(self) -> None:
        self.waiting: list[Job] = []
        self.running: tuple[list[Job], Cancel] | None = None
        self.changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, job: Job) -> None:
        """Append `job` and wake the worker thread."""
        with self.changed:
            self.waiting.append(job)
            self.changed.notify()

    def drop(self, job: Job) -> None:
        """Drop an abandoned job. A running job stops only if its whole batch is abandoned."""
        with self.changed:
            if job in self.waiting:
                self.waiting.remove(job)
                job.future.set_exception(ClientDisconnected())
            running = self.running
        if running and all(each.abandoned() for each in running[0]):
            running[1]()

    def _work(self) -> None:
        """Run batches one after another, forever, in the worker thread."""
        while True:
            batch = self._next_batch()
            answered, rows = len(batch), batch[0].rows
            self._complete_jobs(batch)
            del batch  # or an idle queue would keep a replaced version in memory
            if answered > 1:
                self._wait_for_more_jobs(answered, rows)

    def _wait_for_more_jobs(self, answered: int, rows: int) -> None:
        """Wait briefly for the last batch's clients to send again, so that batches stay large.

        The wait ends as soon as the process has CPU time to spare, because a small batch then costs
        nothing.
        """

        def gathered() -> bool:
            return (
                len(self.waiting) >= expected_jobs
                or sum(len(j.items) for j in self.waiting) >= rows
            )

        with self.changed:
            expected_jobs = len(self.waiting) + answered
            for _ in range(min(answered, MAX_PAUSES)):
                used = time.process_time()
                if self.changed.wait_for(gathered, PAUSE_SECONDS):
                    return
                if time.process_time() - used < BUSY_CPU_SHARE * PAUSE_SECONDS:
                    return

    def _next_batch(self) -> list[Job]:
        """Wait for a job, and dequeue it with the waiting jobs that can share its batch."""
        with self.changed:
            self.changed.wait_for(lambda: self.waiting)
            first = self.waiting[0]
            batch, rows = [first], len(first.items)
            for job in self.waiting[1:] if first.key is not None else ():
                if job.key == first.key and rows + len(job.items) <= first.rows:
                    batch.append(job)
                    rows += len(job.items)
            self.waiting = [job for job in self.waiting if job not in batch]
            return batch

    def _complete_jobs(self, jobs: list[Job]) -> None:
        """Run the jobs as one batch, and set each job's future to its results or its error."""
        try:
            results = iter(self._run_batch(jobs))
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].future.set_exception(ClientDisconnected() if jobs[0].abandoned() else error)
            else:  # retry each half, until the failing job is alone
                self._complete_jobs(jobs[: len(jobs) // 2])
                self._complete_jobs(jobs[len(jobs) // 2 :])
        else:
            for job in jobs:
                job.future.set_result([next(results) for _ in job.items])

    def _run_batch(self, jobs: list[Job]) -> list[Any]:
        """Run all the jobs' items in one cancellable call, unless any job has been abandoned."""
        if any(job.abandoned() for job in jobs):
            raise ClientDisconnected
        with jobs[0].cancellable() as cancel:
            self.running = jobs, cancel
            try:
                return jobs[0].run([item for job in jobs for item in job.items])
            finally:
                self.running = None
