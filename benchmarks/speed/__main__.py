"""Speed and scale beside the literal recipe, a bare autoencoder and pythae's VAE.

    python -m benchmarks.speed [PART ...]    on the CPU; needs the extras pipeline and benchmark
    python -m benchmarks.speed --gpu         needs only what rkm itself does

Exits with status 1 if a bar is missed.
"""

import argparse
import csv
import re
import sys
from pathlib import Path

import torch

from benchmarks.speed.parts import PARTS, Figure, gpu
from rkm.utils.devices import device_name
from rkm.utils.precision import PRECISIONS, precision_on, preferring
from rkm.utils.progress import showing


def main() -> None:
    arguments = _parse_arguments()
    parts = [gpu] if arguments.gpu else [PARTS[name] for name in arguments.parts or PARTS]
    device = torch.device("cuda" if arguments.gpu else "cpu")
    missed = False
    with showing(False), preferring(arguments.precision):
        setup = {
            "processor": device_name(device),
            "threads": str(torch.get_num_threads()),
            "precision": precision_on(device),
        }
        print(f"torch {torch.__version__}", *map(": ".join, setup.items()), sep=", ")
        for part in parts:
            figures = []
            for figure in part():
                verdict = "" if figure.met is None else "  [met]" if figure.met else "  [MISSED]"
                print(f"{figure.measure}: {figure.value:.4g}{verdict}", flush=True)
                missed |= figure.met is not None and not figure.met
                figures.append(figure)
            if arguments.output:
                _save(figures, part.__name__, setup, arguments.output)
    sys.exit(int(missed))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--precision", default="auto", choices=PRECISIONS)
    parser.add_argument("-o", "--output", type=Path, help="a folder for a CSV of each part")
    arguments = parser.parse_args()
    unknown = set(arguments.parts) - set(PARTS)
    if unknown:
        parser.error(f"no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    if arguments.gpu and (arguments.parts or not torch.cuda.is_available()):
        parser.error("--gpu takes no parts, and needs a CUDA device")
    return arguments


def _save(figures: list[Figure], part: str, setup: dict[str, str], folder: Path) -> None:
    """Name the file by the part and the setup, so that other machines' figures stay."""
    name = re.sub(r"\W+", "-", " ".join([part, *setup.values()])).lower()
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*setup, "torch", "measure", "value"])
        for measure, value, _ in figures:
            writer.writerow([*setup.values(), torch.__version__, measure, f"{value:.4g}"])


if __name__ == "__main__":
    main()
