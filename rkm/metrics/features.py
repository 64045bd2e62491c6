"""Features of images, in which samples are compared with real ones."""

import numpy as np
import torch

from rkm.images.pixels import to_float
from rkm.networks.pretrained import NETWORKS
from rkm.runtime.progress import progress
from rkm.runtime.settings import full_float32

BATCH_SIZE = 50


class FeatureNetwork:
    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device
        # In training mode, batch norm would make an image's features depend on its batch.
        self.network = NETWORKS[name]().eval().to(device)

    @property
    def distance_name(self) -> str:
        """Only Inception's distance is FID."""
        return "fid" if self.name == "inception" else f"fd_{self.name}"

    @torch.no_grad()
    @full_float32()
    def __call__(self, images: np.ndarray) -> np.ndarray:
        """One row of features for each uint8 (H, W, C) image, grey or RGB."""
        rows, chunks = [], torch.from_numpy(images).split(BATCH_SIZE)
        for chunk in progress(self.name, len(chunks), "batch", iterable=chunks):
            batch = to_float(chunk.to(self.device).expand(-1, -1, -1, 3).contiguous())
            rows.append(self.network(batch).cpu())
        return torch.cat(rows).numpy()
