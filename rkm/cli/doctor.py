"""`rkm doctor`: what is installed, and whether the chosen device computes as the CPU does."""

import click

from rkm.cli import options
from rkm.cli.group import Command
from rkm.utils.errors import RKMError
from rkm.utils.progress import plural


@click.command("doctor", cls=Command, example="rkm doctor --device cpu")
@options.device
@options.precision
def command(device: str, precision: str) -> None:
    """Show versions, devices and caches, and check the device against the CPU.

    It trains and scans for some seconds, and downloads nothing. The status is 1 if a check fails.
    """
    from rkm.experiments.diagnosis import REFERENCE, Setup, check_device, describe_installation

    for title, lines in describe_installation().items():
        click.echo(title)
        for name, text in lines.items():
            # A cache's path may hold bytes that cannot be printed.
            click.echo(f"  {name:<13} {click.format_filename(text)}")

    setup = Setup.resolve(device, precision)
    click.echo(f"In use: {setup}.")
    remedy = "Use --device cpu --precision float32 for now"
    if setup == REFERENCE:
        click.echo("That is the reference itself, so there is nothing to compare it with.")
        remedy = "Install rkm's packages afresh"

    failures = 0
    for trial in check_device(str(setup.device), precision):
        click.echo(str(trial))
        failures += not trial.passed
    if failures:
        raise RKMError(f"{plural(failures, 'trial')} failed. {remedy}, and report this output.")
    click.echo("All is well.")
