"""Rebuild the shipped weights of the network for camera noise, from simulated cameras alone.

\b
python -m benchmarks.camera.fit

Needs `pip install -e '.[pipeline,benchmark]'`.
"""

from pathlib import Path

import click
import numpy as np
import torch
from safetensors.torch import save

from benchmarks.camera.scenes import training_pairs
from rkm.repair.camera import MODEL_FILE, CameraNetwork
from rkm.training.loop import Schedule, Trainer
from rkm.utils.devices import resolve_device
from rkm.utils.precision import preferring

BATCH_SIZE = 8
# The network first learns without the noise's level, and then on new pairs mostly with it. Each
# stage has its steps, its number of pairs, its learning rate and the share of the levels told.
STAGES = (26_000, 29_714, 6e-4, 0.0), (4500, 9000, 4e-4, CameraNetwork.told_share)


def train(network: CameraNetwork, stage: int, seed: int) -> None:
    steps, count, rate, network.told_share = STAGES[stage]
    pairs = torch.from_numpy(training_pairs(count, np.random.default_rng(seed + stage)))
    schedule = Schedule.of_steps(steps, rate, BATCH_SIZE, seed + stage)
    with preferring("auto"):
        Trainer(network, pairs, schedule, [], None).run_until(schedule.epochs, "train")


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
@click.option("-o", "--output", default=MODEL_FILE, type=click.Path(path_type=Path))
def main(seed: int, output: Path) -> None:
    network = CameraNetwork(seed).to(resolve_device("auto"))
    for stage in range(len(STAGES)):
        train(network, stage, seed)
    tensors = network.half().to_tensors()
    output.write_bytes(save({name: tensor.contiguous() for name, tensor in tensors.items()}))


if __name__ == "__main__":
    main()
