"""Starting processes, and measuring their time and peak memory."""

import atexit
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    """The wall time and peak memory of a process."""

    seconds: float
    megabytes: float


def peak_megabytes(process: subprocess.Popen[Any]) -> float:
    """Wait for the process to end, and return its peak resident memory in MB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def run_python(*arguments: object) -> Cost:
    """Run Python with `arguments` in a new process and return its `Cost`, or exit if it fails."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    megabytes = peak_megabytes(process)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed.")
    return Cost(time.perf_counter() - start, megabytes)


def start_server(log: Path, *arguments: str) -> tuple[subprocess.Popen[bytes], int]:
    """Start Python with `arguments` that run `zoo serve`. Return it and its port when ready."""
    with log.open("w") as file:
        server = subprocess.Popen([sys.executable, *arguments, "--port", "0"], stderr=file)
    atexit.register(server.terminate)  # in case the benchmark fails
    while not all(words in log.read_text() for words in ("Serving on ", "is available")):
        if server.poll() is not None:
            raise SystemExit(log.read_text())
        time.sleep(0.2)
    return server, int(log.read_text().partition("Serving on ")[2].split()[0].rpartition(":")[2])
