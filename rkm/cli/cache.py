"""`rkm cache`: where the scan's features are kept, and their removal."""

import click

from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.scan import cache


@click.command("cache", cls=Command, example="rkm cache --clear")
@click.option("--clear", is_flag=True, help="Remove them all.")
def command(clear: bool) -> None:
    """Show where the scan keeps its features, and their size."""
    place, used = argument(cache.folder()), f"{cache.size() / 1e6:,.0f} MB"
    if clear:
        cache.clear()
        click.echo(f"Removed {used} of features from {place}.")
    else:
        limit = f"{cache.limit() / 1e9:g} GB, which RKM_CACHE_GB sets"
        click.echo(f"{place} holds {used} of features. The limit is {limit}.")
