"""A model's queues. Each has a thread that runs whatever has gathered as one batch."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from werkzeug.exceptions import ClientDisconnected

# After a batch, a lane may pause once for each request in it, up to MOST_PAUSES times.
PAUSE_SECONDS, MOST_PAUSES = 0.002, 15
BUSY = 0.75  # of a core
# Jobs up to SMALL_COST share a lane. Each further lane takes jobs up to COST_RATIO times as costly.
SMALL_COST, COST_RATIO = 512, 4
CHECK_SECONDS = 0.1  # how often a waiting request looks whether its client has left

Cancel = Callable[[], None]


@dataclass(eq=False)
class Job:
    run: Callable[[list[Any]], list[Any]]  # a result for each item
    items: list[Any]
    # Jobs with equal keys can share a call of `run`, of up to `rows` items. None shares with none.
    key: Any = None
    rows: int = 1
    cost: float = 0
    abandoned: Callable[[], bool] = lambda: False
    # The engine's way to stop `run`: it runs inside this block, whose value cancels it.
    cancellable: Callable[[], AbstractContextManager[Cancel]] = lambda: nullcontext(lambda: None)
    future: Future[list[Any]] = field(default_factory=Future)


class DynamicBatcher:
    """A job waits only for jobs of its own kind and of about its own cost."""

    def __init__(self, queue_size: int) -> None:
        self.queue_size = queue_size
        self.requests = 0  # being answered or waiting
        self._lock = threading.Lock()
        self._queues: dict[tuple[str, int], _Queue] = {}

    def enter(self) -> bool:
        """Take a place for a request, if one is free."""
        with self._lock:
            free = self.requests < self.queue_size
            self.requests += free
            return free

    def leave(self) -> None:
        with self._lock:
            self.requests -= 1

    def run(self, name: str, job: Job) -> list[Any]:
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
    """On an idle server a job starts at once. Batches form of what arrives while it is busy."""

    def __init__(self) -> None:
        self.waiting: list[Job] = []
        self.running: tuple[list[Job], Cancel] | None = None
        self.changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, job: Job) -> None:
        with self.changed:
            self.waiting.append(job)
            self.changed.notify()

    def drop(self, job: Job) -> None:
        """Give up an abandoned job. One that is running stops once its whole batch is abandoned."""
        with self.changed:
            if job in self.waiting:
                self.waiting.remove(job)
                job.future.set_exception(ClientDisconnected())
            running = self.running
        if running and all(each.abandoned() for each in running[0]):
            running[1]()

    def _work(self) -> None:
        while True:
            batch = self._next_batch()
            answered, rows = len(batch), batch[0].rows
            self._answer(batch)
            del batch  # or an idle lane would keep a replaced version in memory
            if answered > 1:
                self._linger(answered, rows)

    def _linger(self, answered: int, rows: int) -> None:
        """Let a batch's clients ask again, or they would split into ever smaller groups.

        It ends as soon as the process has time to spare, because a small batch then costs nothing.
        """

        def gathered() -> bool:
            return len(self.waiting) >= crowd or sum(len(j.items) for j in self.waiting) >= rows

        with self.changed:
            crowd = len(self.waiting) + answered
            for _ in range(min(answered, MOST_PAUSES)):
                used = time.process_time()
                if self.changed.wait_for(gathered, PAUSE_SECONDS):
                    return
                if time.process_time() - used < BUSY * PAUSE_SECONDS:
                    return

    def _next_batch(self) -> list[Job]:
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

    def _answer(self, jobs: list[Job]) -> None:
        try:
            results = iter(self._run(jobs))
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].future.set_exception(ClientDisconnected() if jobs[0].abandoned() else error)
            else:  # by halves, until the job at fault is alone
                self._answer(jobs[: len(jobs) // 2])
                self._answer(jobs[len(jobs) // 2 :])
        else:
            for job in jobs:
                job.future.set_result([next(results) for _ in job.items])

    def _run(self, jobs: list[Job]) -> list[Any]:
        if any(job.abandoned() for job in jobs):
            raise ClientDisconnected
        with jobs[0].cancellable() as cancel:
            self.running = jobs, cancel
            try:
                return jobs[0].run([item for job in jobs for item in job.items])
            finally:
                self.running = None
