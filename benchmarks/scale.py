"""Time and memory of training on a corpus, and on ten copies of it.

All data is read and encoded before the first step, and a step's cost does not depend on how much
there is. So a run is stopped after a few steps and a validation on the family's example file.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from benchmarks.processes import peak_megabytes
from zoo.storage.card import table

EXAMPLES = Path(__file__).parent.parent / "examples"
STEPS = 5


def measure(family: str, corpus: Path, times: int, valid: Path) -> list[str]:
    """Train briefly on `times` copies of `corpus`. Return its MB, start-up seconds and peak GB."""
    with tempfile.TemporaryDirectory() as out:
        argv = [sys.executable, "-m", "zoo", "train", family, "--out", out, "--valid", str(valid)]
        argv += ["--train", str(corpus)] * times + ["--set", f"steps_per_epoch={STEPS}"]
        start, ready, notes = time.monotonic(), 0.0, ""
        process = subprocess.Popen(argv, stderr=subprocess.PIPE, text=True)
        for line in process.stderr or ():
            notes += line
            if line.startswith("Watch it with"):
                ready = time.monotonic() - start
            if line.startswith("Epoch 1/"):
                process.kill()
                size = times * corpus.stat().st_size / 1e6
                return [f"{size:.1f}", f"{ready:.0f}", f"{peak_megabytes(process) / 1e3:.2f}"]
    raise click.ClickException(notes)


@click.command(help=__doc__)
@click.argument("family")
@click.argument("corpus", type=Path)
@click.option("--valid", type=Path, help="For a classifier, which needs the corpus's labels.")
def main(family: str, corpus: Path, valid: Path | None) -> None:
    """Print a table of the costs for one copy and for ten copies of the corpus."""
    valid = valid or next(EXAMPLES.glob(f"{family}.*"))
    rows = ([family, *measure(family, corpus, times, valid)] for times in (1, 10))
    print(table(["family", "MB", "seconds to the first step", "peak GB"], rows))


if __name__ == "__main__":
    main()
