"""Find the dirty training images' copies, and scan the images if `reweight.evidence` asks.

The scan's output holds what the checks learnt and each image's score. Otherwise it is empty.
"""

import numpy as np

from rkm.experiments.datasets.folder import list_originals
from rkm.io.arrays import wants_scan
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params) -> None:
    from rkm.scan.duplicates.search import among_images

    images = np.load(files.TRAIN_IMAGES)
    if wants_scan(params.reweight.evidence, images.shape):
        keepers = scan(images, params.device)
    else:
        files.SCAN.write_bytes(b"")
        print("No scan: the evidence is the model's alone.")
        keepers = among_images(images)
    files.write_array(files.COPIES, keepers)
    print(f"Copies of another training image: {len(keepers) - len(set(keepers))}.")


def scan(images: np.ndarray, device: str) -> np.ndarray:
    import torch

    from rkm.genrkm.outliers.scan_detector import ScanEvidence
    from rkm.io import checkpoint
    from rkm.scan.backbone import Backbone
    from stages.support.hardware import announced_device

    backbone = Backbone(None, announced_device(device))
    evidence, found = ScanEvidence.fit(images, list_originals(files.ORIGINALS) or None, backbone)
    groups = {"scan": evidence.to_tensors(), "images": {"scores": torch.from_numpy(found.scores)}}
    checkpoint.write(files.SCAN, groups, {})
    print(f"The scan flags {(found.scores > 1).sum()} of {len(images)} training images.")
    return found.keepers


if __name__ == "__main__":
    run(main)
