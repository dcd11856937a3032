"""Peak memory of training the language model on a corpus, and on ten times as much text."""

import shutil
import tempfile
from pathlib import Path

import click

from benchmarks.processes import run_zoo


@click.command(help=__doc__)
@click.argument("corpus", type=Path)
def main(corpus: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        valid = Path(scratch) / "valid.txt"
        valid.write_text("The end .\n" * 500)
        for times in (1, 10):
            path = Path(scratch) / f"{times}.txt"
            with path.open("wb") as file:
                for _ in range(times):
                    with corpus.open("rb") as source:
                        shutil.copyfileobj(source, file)
            # All of the text is read and encoded before the first step, so one step is enough.
            arguments = ["--train", path, "--valid", valid, "--out", path.with_suffix("")]
            cost = run_zoo("train", "lstm-lm", *arguments, "--max-minutes", 0)
            print(f"{path.stat().st_size / 1e6:.0f} MB of text: {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
