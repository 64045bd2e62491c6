"""`python -m rkm` is the `rkm` command."""

from rkm.cli import main

main(prog_name="rkm")
