"""Time and memory of `zoo predict segmenter-zh` on 1 MB and 10 MB, in lines and as one line."""

import tempfile
from pathlib import Path

import click

from benchmarks.processes import run_python
from zoo.io.files import read_lines


@click.command(help=__doc__)
@click.argument("corpus", type=Path)
def main(corpus: Path) -> None:
    """Print the time and memory of segmenting inputs of each size, made from `corpus`."""
    lines = ["".join(line.split()) for line in read_lines(corpus)]
    run_python("-m", "zoo", "predict", "segmenter-zh", "好")  # fills the cache of tables
    cost = run_python("-m", "zoo", "predict", "segmenter-zh", "好")
    print(f"one character: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "input.txt"
        for shape, separator in (("in lines", "\n"), ("one line", "")):
            text = separator.join(lines).encode()
            for size in (10**6, 10**7):
                repeated = (text * (size // len(text) + 1))[:size]
                path.write_text(repeated.decode(errors="ignore"), encoding="utf-8")
                cost = run_python("-m", "zoo", "predict", "segmenter-zh", "--input", path, "--json")
                print(f"{size // 10**6} MB, {shape}: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
