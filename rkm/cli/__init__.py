"""The `rkm` command. Each subcommand is the `command` of the module that has its name."""

import click

from rkm.cli.group import Commands

# The summaries stand here so that `rkm --help` imports none of the commands.
SECTIONS = {
    "Clean a set": {
        "scan": "Find what is wrong with a set of images.",
        "report": "Write a page to send, on a scan or on a model.",
        "review": "Keep, reject or relabel them in a browser.",
        "export": "Write the clean set.",
        "repair": "Remove noise and JPEG blocks, at full size.",
    },
    "Learn a generator from it": {
        "fit": "Train a generator that does not learn the bad images.",
        "outliers": "List images by a model's score.",
        "generate": "Draw new images.",
        "denoise": "Redraw images at the model's size.",
    },
    "Upkeep": {
        "doctor": "Check the installation and the device.",
        "cache": "Show or clear the scan's cache.",
    },
}


@click.group(
    cls=Commands, sections=SECTIONS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="rkm")
def main() -> None:
    """Find the bad images in a set, and learn a generator and a denoiser from the others.

    IMAGES is a folder, searched recursively, or a .npy or .npz file. Start with `rkm scan IMAGES`.
    `rkm COMMAND --help` gives a command's options and an example.
    """
