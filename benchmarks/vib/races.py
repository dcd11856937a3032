"""The classifier's races: python -m benchmarks.vib.races DATA setfit|student

\b
setfit   training time and accuracy on HWU64, against SetFit on the same encoder
student  a student of the CLINC150 model: its accuracy, and its rate against sentence-transformers'

Use a quiet machine. The student's race keeps its two runs in --results, and goes on from them.
"""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import click

import training
import zoo
from benchmarks.peer_environment import peers_option, peers_python
from benchmarks.vib.data_sets import CLINC
from zoo.cli.terminal import configure_process
from zoo.models.vib.config import ENGLISH_BASE
from zoo.storage.card import table

SETFIT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RATE_ENCODERS = (ENGLISH_BASE.removeprefix("hf://"), "sentence-transformers/all-MiniLM-L12-v2")
PEER_TEXTS, ROUNDS = 750, 3


def _run_peer(python: Path, name: str, *arguments: Any) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch) / "result.json"
        command = [str(python), "-m", "benchmarks.vib.peers", name, *map(str, (result, *arguments))]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(result.read_bytes())


def race_setfit(folder: Path, python: Path) -> str:
    """Train both on ten examples a class. Our time includes validation and both exports."""
    train, test = folder / "train_10.csv", folder / "test.csv"
    fit = training.fit  # the import is left out of the time, as SetFit's is
    with tempfile.TemporaryDirectory() as out:
        start, cpu_start = time.monotonic(), time.process_time()
        model = fit("vib", train=train, out=out, base=f"hf://{SETFIT_ENCODER}")
        ours: dict[str, Any] = {
            "seconds": time.monotonic() - start,
            "CPU seconds": time.process_time() - cpu_start,
        }
        ours |= {"accuracy": training.evaluate(model, test).values["accuracy"]}
    theirs = _run_peer(python, "setfit", SETFIT_ENCODER, train, test)
    rows = [
        [name, *(f"{found[key]:.3f}" for key in ours)]
        for name, found in (("Text Zoo", ours), ("SetFit", theirs))
    ]
    return table(["HWU64", *ours], rows)


def _trained(out: Path, **arguments: Any) -> zoo.Model:
    """Return the model in `out`, after training it unless it has been exported already."""
    return (
        zoo.load(out)
        if (out / "1").exists()
        else training.fit("vib", out=out, resume=True, **arguments)
    )


def race_student(data: Path, python: Path, results: Path) -> str:
    """Distil the 10-shot model on the texts of the whole training file, and time the student."""
    folder, test = data / "classification/clinc150", CLINC.read(data, 0)[1][""]
    teacher = _trained(results / "teacher", train=folder / "train_10.csv")
    _trained(results / "student", teacher=teacher, unlabelled=folder / "train.csv")
    students = {name: zoo.load(results / "student", runtime=name) for name in ("float32", "int8")}
    texts = [example.text for example in test if example.label != "out_of_scope"]
    rates: dict[str, list[float]] = {name: [] for name in (*students, *RATE_ENCODERS)}
    for _ in range(ROUNDS):
        for name, student in students.items():
            student.predict(texts[:64])
            start = time.perf_counter()
            student.predict(texts)
            rates[name].append(len(texts) / (time.perf_counter() - start))
        for encoder in RATE_ENCODERS:
            found = _run_peer(python, "encode", encoder, folder / "test.csv", PEER_TEXTS)
            rates[encoder].append(found["rate"])
    rate = {name: statistics.median(values) for name, values in rates.items()}
    rows = []
    for name, model in {"teacher": teacher, **students}.items():
        values = training.evaluate(model, test).values
        ratios = [
            f"{rate[name] / rate[each]:.1f}" if name in rate else "" for each in RATE_ENCODERS
        ]
        figures = [f"{values[key]:.3f}" for key in ("accuracy", "rejected_keeping_95")]
        rows.append([name, *figures, f"{rate[name]:.0f}" if name in rate else "", *ratios])
    peers = [f"against {name} at {rate[name]:.0f}" for name in RATE_ENCODERS]
    return table(["model", "accuracy", "rejected", "texts a second", *peers], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("race", type=click.Choice(["setfit", "student"]))
@peers_option
@click.option("--results", type=Path, default="runs/vib-benchmark", show_default=True)
def main(data: Path, race: str, peers: Path, results: Path) -> None:
    """Run the race, and print its table."""
    configure_process()
    python = peers_python(peers)
    if race == "setfit":
        print(race_setfit(data / "classification/hwu64", python))
    else:
        print(race_student(data, python, results))


if __name__ == "__main__":
    main()
