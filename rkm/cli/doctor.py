"""`rkm doctor`: what is installed, and whether the chosen device computes as the CPU does."""

import platform
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version

import click
import torch

from rkm.cli import options, trials
from rkm.cli.group import Command
from rkm.cli.messages import argument
from rkm.cli.trials import REFERENCE, Place, Trial
from rkm.scan import cache
from rkm.scan.backbone import Backbone, NoBackbone
from rkm.training.step import graphs_wanted
from rkm.utils.cache import cache_root
from rkm.utils.devices import device_name, fault_of, present_devices, resolve_device
from rkm.utils.errors import RKMError
from rkm.utils.memory import available_bytes
from rkm.utils.precision import precision_on, preferring
from rkm.utils.progress import plural, showing

PACKAGES = "torch", "numpy", "scikit-learn", "pillow", "transformers", "faiss-cpu"


@click.command("doctor", cls=Command, example="rkm doctor --device cpu")
@options.device
@options.precision
def command(device: str, precision: str) -> None:
    """Show versions, devices and caches, and check the device against the CPU.

    It trains and scans for some seconds, and downloads nothing. The status is 1 if a check fails.
    """
    for title, lines in {"Versions": _versions, "Devices": _devices, "Caches": _caches}.items():
        click.echo(title)
        for name, text in lines().items():
            click.echo(f"  {name:<13} {text}")
    with preferring(precision):
        chosen = resolve_device(device)
        place = Place(chosen, precision_on(chosen))
    graphs = f", CUDA graphs {'on' if graphs_wanted() else 'off'}" * (chosen.type == "cuda")
    click.echo(f"In use: {chosen}, networks in {place.precision}{graphs}.")
    if place == REFERENCE:
        click.echo("That is the reference itself, so there is nothing to compare it with.")
    with showing(False):
        failed = [
            x for x in (trials.training, trials.mending, trials.scanning) if not _ok(x, place)
        ]
    if failed:
        remedy = (
            "Install rkm's packages afresh"
            if place == REFERENCE
            else "Use --device cpu --precision float32 for now"
        )
        raise RKMError(f"{plural(len(failed), 'trial')} failed. {remedy}, and report this output.")
    click.echo("All is well.")


def _ok(job: Callable[[Place], Trial], place: Place) -> bool:
    title = job.__name__.capitalize()
    try:
        trial = job(place)
    except Exception as error:  # whatever a device raises, the other trials are still of use
        cause = str(error).strip().partition("\n")[0]
        click.echo(f"{title}\n  FAILED  {type(error).__name__}: {cause}")
        return False
    own, *others = trial.seconds
    beside = "".join(f", against {seconds:.1f} s on the CPU in float32" for seconds in others)
    click.echo(f"{title}: {trial.what}\n  {own:.1f} s{beside}")
    passed = [gap.value <= gap.limit for gap in trial.gaps]  # which NaN does not
    for gap, good in zip(trial.gaps, passed, strict=True):
        verdict = "ok" if good else "FAILED"
        click.echo(f"  {verdict:<7} {gap.name}: {gap.value:.2g} (at most {gap.limit:g})")
    return all(passed)


def _versions() -> dict[str, str]:
    lines = {
        "rkm": _version("rkm"),
        "Python": f"{platform.python_version()}, {platform.platform()}",
    }
    lines |= {name: _version(name) for name in PACKAGES}
    return lines | {"CUDA": torch.version.cuda or "not in this torch"}


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed under this name"


def _devices() -> dict[str, str]:
    lines = {}
    for name in (name for name in present_devices() if name != "cuda"):
        if fault := fault_of(device := torch.device(name)):
            lines[name] = f"unusable: {fault}"
        elif device.type == "cuda":
            total = torch.cuda.get_device_properties(device).total_memory
            lines[name] = f"{device_name(device)}, {total / 1e9:.0f} GB"
        else:
            lines[name] = device_name(device)
    threads, free = plural(torch.get_num_threads(), "thread"), available_bytes() / 1e9
    return lines | {"cpu": f"{lines['cpu']}, {threads}, {free:.1f} GB available"}


def _caches() -> dict[str, str]:
    try:
        backbone = argument(Backbone(None, REFERENCE.device, download=False).folder)
    except NoBackbone:
        backbone = "not here yet; the first scan downloads it"
    used = f"{cache.size() / 1e6:,.0f} MB of {cache.limit() / 1e9:g} GB"
    return {
        "features": f"{argument(cache.folder())}, {used}",
        "data sets": argument(cache_root() / "datasets"),
        "backbone": backbone,
    }
