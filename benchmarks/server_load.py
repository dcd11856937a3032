"""`zoo serve` under load, over every shipped model, with new exports in the middle.

Each answer is compared with the one that the same request got alone.
"""

import math
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click
import requests

from zoo.export.saved_model import matching_exports
from zoo.storage.card import table
from zoo.storage.folder import open_folder, shipped_names

SWAPPED = ("segmenter-zh", "vib-sentiment")
NEW_TOKENS = 20


def nearly_equal(left: Any, right: Any) -> bool:
    """Tell whether two JSON values are equal, allowing small differences between floats."""
    if isinstance(left, dict):
        return list(left) == list(right) and nearly_equal(list(left.values()), list(right.values()))
    if isinstance(left, list):
        return len(left) == len(right) and all(map(nearly_equal, left, right))
    close = isinstance(left, float) and math.isclose(left, right, rel_tol=1e-3, abs_tol=1e-4)
    return close or left == right


def connect() -> requests.Session:
    """Return an HTTP session that ignores proxy settings."""
    session = requests.Session()
    session.trust_env = False  # no proxy
    return session


def cases(address: str) -> list[tuple[str, dict[str, Any], Any]]:
    """Return (route, body, expected response) for each example of each model's first task."""
    found = []
    for model in connect().get(f"{address}/api").json()["models"]:
        task = model["tasks"][0]
        options = {"max_new_tokens": NEW_TOKENS} if task["streams"] else {}
        for item in task["examples"]:
            path, body = f"{model['name']}/{task['name']}", {"inputs": [item], "options": options}
            reply = connect().post(f"{address}/api/{path}", json=body)
            reply.raise_for_status()
            found.append((path, body, reply.json()))
    return found


def measure(address: str, home: Path, clients: int, seconds: float) -> None:
    """Load the server with concurrent clients, add new exports halfway, and print the latencies.

    It fails if a response is wrong or lost, or if the new exports are not served.
    """
    work, times = cases(address), defaultdict(list)
    faults: list[str] = []
    end = time.monotonic() + seconds

    def client(seed: int) -> None:
        session, rng = connect(), random.Random(seed)
        while (start := time.monotonic()) < end:
            path, body, expected = rng.choice(work)
            try:
                reply = session.post(f"{address}/api/{path}", json=body, timeout=120)
                reply.raise_for_status()
                if not nearly_equal(expected, reply.json()):
                    faults.append("wrong")
            except requests.RequestException:
                faults.append("lost")
            times[path].append(1000 * (time.monotonic() - start))

    memory = []
    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client, seed) for seed in range(clients)]
        for tenth in range(1, 11):
            time.sleep(max(end - seconds * (1 - tenth / 10) - time.monotonic(), 0))
            metrics = connect().get(f"{address}/metrics").text
            (resident,) = re.findall(r"^process_resident_memory_bytes (.*)", metrics, re.M)
            memory.append(f"{float(resident) / 1e9:.2f}")
            for name in SWAPPED if tenth == 5 else ():
                shutil.copytree(home / name / "1", home / name / "next").rename(home / name / "2")
        for each in running:
            each.result()

    rows = (
        [
            path,
            f"{len(ms) / seconds:.1f}",
            *(f"{statistics.quantiles(ms, n=100)[p - 1]:.0f}" for p in (50, 95, 99)),
        ]
        for path, ms in sorted(times.items())
    )
    print(table(["route", "requests a second", "median ms", "95%", "99%"], rows))
    total = sum(map(len, times.values()))
    print(f"\n{total:,} requests: {faults.count('wrong')} wrong, {faults.count('lost')} lost.")
    print("Resident GB at each tenth:", *memory)
    swapped = re.findall(r'^zoo_model_version{model="(.*)"} 2', metrics, re.M)
    print("At version 2:", *swapped)
    if faults or sorted(swapped) != sorted(SWAPPED):
        raise click.ClickException("The server failed under load.")


@click.command(help=__doc__)
@click.option("--clients", default=32, show_default=True)
@click.option("--minutes", default=5.0, show_default=True)
def main(clients: int, minutes: float) -> None:
    """Start `zoo serve` on copies of the shipped exports, and run the load test against it."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for name in shipped_names():
            shutil.copytree(matching_exports(open_folder(name))[0], home / name / "1")
        argv = [sys.executable, "-m", "zoo", "serve", "--port", "0", *map(str, home.iterdir())]
        log, start = home / "log", time.monotonic()
        with log.open("w") as file, subprocess.Popen(argv, stderr=file) as server:
            try:
                while not (found := re.search(r"Serving on (\S+)", log.read_text())):
                    if server.poll() is not None:
                        raise click.ClickException(log.read_text())
                    time.sleep(0.05)
                print(f"Listening after {time.monotonic() - start:.1f} s.")
                while connect().get(f"{found[1]}/healthz").json()["status"] == "loading":
                    time.sleep(0.5)
                print(f"All loaded after {time.monotonic() - start:.0f} s.\n")
                measure(found[1], home, clients, 60 * minutes)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
