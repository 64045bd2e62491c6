"""Printing a benchmark's figures, and saving them."""

from pathlib import Path

import click
import pandas as pd


def show(table: pd.DataFrame, output: Path | None) -> None:
    """Print the table, and also write it as CSV if there is an output."""
    click.echo(table.to_string(index=False))
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(output, index=False)
