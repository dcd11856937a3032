"""The virtual environment in which other libraries run, apart from Text Zoo's own."""

import subprocess
import venv
from pathlib import Path

import click

REQUIREMENTS = Path(__file__).parent / "speed/peers.txt"

peers_option = click.option(
    "--peers",
    type=click.Path(resolve_path=True, path_type=Path),
    default="runs/peers",
    show_default=True,
    help="The peers' virtual environment. It is made if it is missing.",
)


def peers_python(folder: Path) -> Path:
    """Install the peers that the environment in `folder` lacks, and return its interpreter."""
    python = folder / "bin/python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-qr", REQUIREMENTS], check=True)
    return python
