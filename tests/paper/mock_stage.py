"""Stands in for the pipeline's stages: `mock_stage.py <stage> <dataset> <seed> <scheme>`."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

stage, dataset, seed, scheme = sys.argv[1:]
outside = Path(os.environ["MOCK_FOLDER"])
with (outside / "calls").open("a") as calls:
    calls.write(f"{stage} {dataset} {seed} {scheme}\n")
if (outside / f"fail {stage} {seed} {scheme}").exists():
    sys.exit("error: Training diverged.\nLower train.lr.")
hang = outside / f"hang {stage} {seed} {scheme}"
if hang.exists():
    (outside / "hanging").write_text(str(os.getpid()))
while hang.exists():
    time.sleep(0.05)
for name in ("data", "results", "metrics"):
    Path(name).mkdir(exist_ok=True)
if stage == "evaluate":
    trained = float(Path("data/train").read_text())
    summary = {"vae.fd_resnet18": trained, "robust.fd_resnet18": trained / len(scheme)}
    Path("metrics/summary.json").write_text(json.dumps(summary))
    shutil.copy(outside / "excerpt.npz", "results")
else:
    Path("data", stage).write_text(str(len(dataset) * 7 + int(seed) * 14))
