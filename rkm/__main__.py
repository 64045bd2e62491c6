"""`python -m rkm` is the `rkm` command."""

from rkm.cli import main

if __name__ == "__main__":
    main(prog_name="rkm")
