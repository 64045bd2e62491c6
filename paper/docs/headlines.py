"""The README's tables."""

from pathlib import Path

import pandas as pd

from paper.archive import load_table
from paper.docs.benchmarks import FOUND, copied, detected, scanned
from paper.tables import DISTANCES, markdown_table

SIDES = ["`rkm`", "For comparison"]


def scan_headlines(metrics: Path) -> str:
    lines = [
        ("Ten common kinds of damage: AUC; recall; sound photos flagged", "common kinds", FOUND),
        ("Ten kinds held out from development: AUC; recall", "held-out kinds", FOUND[:2]),
        ("2% photos of other things: AUC; recall; flowers flagged", "2% strangers", FOUND),
    ]
    rows = []
    for label, case, keys in lines:
        task, peer = ("topic", "Datalab") if "strangers" in case else ("damage", "CleanVision")
        ours, theirs = (scanned(metrics, f"flowers-{task}", case, x, keys) for x in ("rkm", peer))
        rows.append([label, "; ".join(ours), f"{peer}: {'; '.join(theirs)}"])
    groups = [copied(metrics, "flowers", tool) for tool in ("rkm", "imagededup, hash")]
    rows.append(["30 copies: found; others called copies", groups[0], f"imagededup: {groups[1]}"])
    moved = "flowers-labels", "2% in a wrong folder"
    ours, theirs = (scanned(metrics, *moved, tool, ("f1",)) for tool in ("rkm", "Datalab"))
    rows.append(["2% in a wrong folder: F1", ours[0], f"Datalab: {theirs[0]}"])
    return markdown_table(["`rkm scan` on 1,200 flower photos", *SIDES], rows)


def model_headlines(metrics: Path) -> str:
    known, new = (
        detected(metrics, f"suite == '{x}'", "auc", "mean") for x in ("standard", "held_out")
    )
    clean = detected(metrics, "suite == 'clean'", "false_flags", "max")
    results = load_table(metrics / "paper")[0]
    found = {r.method: r for r in results if r.dataset == "mnist" and r.metric in DISTANCES}
    rows = [
        (
            "Mean AUC on the seven kinds of damage it was developed on",
            f"{known.ours:.3f}",
            f"PyOD's ECOD: {known.ecod:.3f}",
        ),
        ("Mean AUC on kinds held out from development", f"{new.ours:.3f}", f"ECOD: {new.ecod:.3f}"),
        ("Clean images flagged", f"{clean.ours:.1%}", f"The paper's scheme: {clean.paper:.0%}"),
        (
            f"Fréchet distance of MNIST learnt under 20% noise, `{found['robust'].metric}`",
            f"{found['robust'].mean:.1f}",
            f"Without weights: {found['gen_rkm'].mean:.1f}",
        ),
    ]
    return markdown_table(["The robust model on MNIST and Fashion-MNIST", *SIDES], rows)


def sample_headlines(metrics: Path) -> str:
    sets = [
        pd.read_csv(metrics / f"detail/{name}.csv").groupby("arm").fd.mean()
        for name in ("fashion_mnist", "cifar10")
    ]
    noisy = pd.read_csv(metrics / "repair/quality.csv", index_col="case").loc[
        ["noise 25", "noise 50"]
    ]
    ours, unweighted = ("; ".join(f"{x[arm]:.1f}" for x in sets) for arm in ("ours", "no_weights"))
    mended, peer = (
        "; ".join(f"{x:.1f}" for x in noisy[k]) for k in ("repaired", "non-local means")
    )
    rows = [
        (
            "Fréchet distance with `--detail`, under 20% noise: Fashion-MNIST; CIFAR-10",
            ours,
            f"Without weights: {unweighted}",
        ),
        (
            "Flower photos with noise of σ = 25; 50, repaired",
            f"{mended} dB",
            f"Non-local means, told σ: {peer} dB",
        ),
    ]
    return markdown_table(["Samples and repair", *SIDES], rows)


TABLES = (scan_headlines, model_headlines, sample_headlines)
