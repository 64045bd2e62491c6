"""Two processes under torchrun against one, a core each. Whole commands, on Linux.

\b
python -m benchmarks.processes scan PHOTOS
python -m benchmarks.processes fit MNIST_FOLDER [-- OPTIONS_OF_RKM_FIT]
"""

import os
import time
from pathlib import Path
from subprocess import DEVNULL, run
from tempfile import TemporaryDirectory

import click
import numpy as np
import torch
from huggingface_hub.constants import HF_HOME

from rkm.experiments.contamination import contaminate
from rkm.experiments.datasets import published
from rkm.scan.backbone import Backbone

TORCHRUN = ["torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]


@click.command(help=__doc__)
@click.argument("task", type=click.Choice(["scan", "fit"]))
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("options", nargs=-1)
@click.option("--rounds", default=3, show_default=True)
def main(task: str, folder: Path, options: tuple[str, ...], rounds: int) -> None:
    with TemporaryDirectory() as scratch:
        source = folder
        if task == "scan":
            Backbone(None, torch.device("cpu"))  # so that no download is timed
        else:
            digits = published.read_idx_images(folder / "train-images-idx3-ubyte.gz")
            source = Path(scratch, "digits.npy")
            np.save(source, contaminate(digits, "noise", 0.2, np.random.default_rng(1))[0])
        ratios = []
        for _ in range(rounds):
            one, two = (_seconds(count, [task, str(source), *options]) for count in (1, 2))
            click.echo(f"One process {one:.1f} s, two {two:.1f} s: {one / two:.2f}")
            ratios.append(one / two)
    click.echo(f"Median speed-up: {np.median(ratios):.2f}")


def _seconds(processes: int, arguments: list[str]) -> float:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:processes]))
    command = ["taskset", "-c", cores, *(TORCHRUN if processes > 1 else ["python"]), "-m", "rkm"]
    with TemporaryDirectory() as scratch:
        settings = {"XDG_CACHE_HOME": scratch, "HF_HOME": HF_HOME, "OMP_NUM_THREADS": "1"}
        command += [*arguments, "--device", "cpu", "-o", f"{scratch}/output"]
        start = time.perf_counter()
        run(command, env=os.environ | settings, stdout=DEVNULL, check=True)
        return time.perf_counter() - start


if __name__ == "__main__":
    main()
