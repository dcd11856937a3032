"""Lets `python -m zoo` stand for the `zoo` command."""

from zoo.cli import main

main(prog_name="zoo")
