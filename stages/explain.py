"""The table of the training images, worst first: score, weight, flag and reason."""

import numpy as np

from rkm.experiments.datasets.folder import list_originals
from rkm.genrkm.estimator import RobustGenRKM
from rkm.io.tables import write_table
from stages.support import files
from stages.support.hardware import announced_device
from stages.support.rejected import training_names
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params) -> None:
    model = RobustGenRKM.load(files.final_model("robust"))
    device = str(announced_device(params.device))
    model.set_params(device=device, precision=params.precision, verbose=True)
    images, originals = np.load(files.TRAIN_IMAGES), list_originals(files.ORIGINALS)
    names = training_names(params.dataset)
    scores, flagged = model.outlier_scores_, model.outlier_mask_
    reasons = np.full(len(images), "", object)
    if len(bad := np.flatnonzero(flagged)):
        own = [originals[row] for row in bad.tolist()] if originals else None
        reasons[bad] = model.explain(images[bad], originals=own)
    columns = {
        "path": names or [""] * len(images),
        "row": list(range(len(images))),
        "score": scores.tolist(),
        "weight": [float(f"{weight:.6g}") for weight in model.weights_],
        "flagged": flagged.tolist(),
        "reason": reasons.tolist(),
    }
    rows = list(zip(*columns.values(), strict=True))
    write_table(files.TABLE, list(columns), (rows[i] for i in np.argsort(-scores, kind="stable")))
    print(f"Flagged {len(bad)} of {len(images)} training images. Wrote {files.TABLE}.")


if __name__ == "__main__":
    run(main)
