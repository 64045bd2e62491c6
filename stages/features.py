"""Scan the dirty training images through a pretrained network, if `reweight.evidence` asks.

The output holds what the checks learnt and each image's score. Otherwise it is an empty file.
"""

import numpy as np

from rkm.datasets.originals import list_originals
from rkm.images.arrays import wants_scan
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params) -> None:
    images = np.load(files.TRAIN_IMAGES)
    if not wants_scan(params.reweight.evidence, images.shape):
        files.SCAN.write_bytes(b"")
        print("No scan: the evidence is the model's alone.")
        return
    import torch

    from rkm.networks.backbone import Backbone
    from rkm.runtime import checkpoint
    from rkm.scanning.evidence import ScanEvidence
    from stages.support.hardware import announced_device

    backbone = Backbone(None, announced_device(params.device))
    scan, scores = ScanEvidence.fit(images, list_originals(files.ORIGINALS) or None, backbone)
    groups = {"scan": scan.to_tensors(), "images": {"scores": torch.from_numpy(scores)}}
    checkpoint.write(files.SCAN, groups, {})
    print(f"The scan flags {(scores > 1).sum()} of {len(scores)} training images.")


if __name__ == "__main__":
    run(main)
