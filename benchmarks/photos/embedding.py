"""The yardstick for time: a plain float32 DINOv2 embedding of a folder, as one would write it.

Prints its seconds without the start-up.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel

from benchmarks.photos.cases import photos_in
from rkm.scan.backbone import DEFAULT, IMAGENET, SIDE

BATCH = 16


def main(folder: Path) -> None:
    name, _, revision = DEFAULT.partition("@")
    network, paths = AutoModel.from_pretrained(name, revision=revision).eval(), photos_in(folder)
    mean, deviation = map(torch.tensor, IMAGENET.values())
    start = time.perf_counter()
    for first in range(0, len(paths), BATCH):
        images = [Image.open(p).convert("RGB").resize((SIDE, SIDE)) for p in paths[first:][:BATCH]]
        batch = (torch.from_numpy(np.array(images)) / 255 - mean) / deviation
        with torch.inference_mode():
            network(pixel_values=batch.permute(0, 3, 1, 2))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
