"""Every shipped task's time through Python, the command line and HTTP, on one input and in bulk.

    python -m benchmarks.interfaces DATA [--runtime R] [MODEL]...

DATA has icwb2/, imdb/ and dialogs/dailydialog/. Use a quiet machine.
"""

import http.client
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import click

import zoo
from benchmarks.processes import run_python, start_server
from benchmarks.speed.shared import sentences, words
from zoo.storage.card import table
from zoo.storage.folder import shipped_names

SINGLE_CALLS = 9
# The inputs in a bulk call, by task or model, chosen so that it takes about a second or more.
BULK = {"segment": 20_000, "generate": 32, "project": 8, "g2p-en": 3000}
USUAL_BULK = 256


def inputs_for(model: str, data: Path) -> list[Any]:
    """Return real inputs of the kind that the shipped model takes."""
    if model.startswith("segmenter"):
        text = (data / "icwb2/msr_test_gold.utf8").read_text(encoding="utf-8")
        return ["".join(line.split()) for line in text.splitlines()] * 6
    if model == "turngpt-en":
        with (data / "dialogs/dailydialog/test.jsonl").open(encoding="utf-8") as file:
            return [{"turns": json.loads(line)["turns"][:4]} for line in islice(file, USUAL_BULK)]
    if model == "g2p-en":
        return words(data)
    count = 2 if model == "seq2seq-starwars" else None
    return [" ".join(text.split()[:count]) for text in sentences(data)]


def seconds(call: Callable[[list[Any]], Any], inputs: list[Any]) -> float:
    """Return the wall time of one call."""
    start = time.perf_counter()
    call(inputs)
    return time.perf_counter() - start


def measure(name: str, runtime: Any, data: Path, scratch: Path) -> list[list[str]]:
    """Return a table row for each of the model's tasks."""
    model, inputs, setting = (
        zoo.load(name, runtime=runtime),
        inputs_for(name, data),
        f"runtime={runtime}",
    )
    server, port = start_server(
        scratch / "server.log", "-m", "zoo", "serve", name, "--set", setting
    )
    connection, rows = http.client.HTTPConnection("127.0.0.1", port), []
    for task in model.spec.tasks:
        bulk = inputs[: BULK.get(name) or BULK.get(task, USUAL_BULK)]

        def in_python(some: list[Any], task: str = task) -> None:
            model.predict(some, task)

        def by_command(some: list[Any], task: str = task) -> None:
            (path := scratch / "inputs.jsonl").write_text("\n".join(map(json.dumps, some)))
            run_python(
                "-m", "zoo", "predict", name, "--task", task, "--input", path, "--set", setting
            )

        def over_http(some: list[Any], task: str = task) -> None:
            size = 128 if task == "generate" else 1000  # a request has a limit on its inputs
            for first in range(0, len(some), size):
                body = json.dumps({"inputs": some[first : first + size]})
                connection.request("POST", f"/api/{name}/{task}", body)
                if "results" not in (reply := json.load(connection.getresponse())):
                    raise click.ClickException(str(reply))

        cells = []
        for call in (in_python, by_command, over_http):
            call(inputs[-1:])
            singles = inputs[: 3 if call is by_command else SINGLE_CALLS]
            one = statistics.median(seconds(call, [item]) for item in singles)
            cells.append(
                f"{_rounded(one * 1000)} ms; {_rounded(len(bulk) / seconds(call, bulk))}/s"
            )
        rows.append([f"`{name}` {task}", f"{len(bulk):,}", *cells])
    server.terminate()
    server.wait()
    return rows


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("models", nargs=-1, type=click.Choice(shipped_names()))
@click.option("--runtime", default="float32", show_default=True)
def main(data: Path, models: Sequence[str], runtime: str) -> None:
    """Print one Markdown table for all the models."""
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            row
            for name in models or shipped_names()
            for row in measure(name, runtime, data, Path(scratch))
        ]
    print(table(["task", "inputs in bulk", "Python", "command line", "HTTP"], rows))


if __name__ == "__main__":
    main()
