"""The tables of the benchmarks' results, for the docs and, at the end of this file, the README.

Each function in TABLES takes the folder `metrics/`, and returns one table as Markdown.
"""

from pathlib import Path

import pandas as pd

from paper.markup import markdown_table

FORMATS = {"auc": ".3f", "recall": ".2f", "false_flags": ".1%", "f1": ".2f"}
SCAN_COLUMNS = ["Tool", "AUC", "Recall", "False", "F1"]
FLAGGING = ("auc", "recall", "false_flags")
DETECTORS = {
    "ours": "Ours",
    "paper": "`paper`",
    "ecod": "ECOD",
    "isolation_forest": "Isolation Forest",
    "knn": "k-NN",
    "pca": "PCA",
}


def shown(value: float | None, form: str) -> str:
    return "" if pd.isna(value) else format(value, form)


def scanned(metrics: Path, file: str, case: str, start: list[str]) -> list[list[str]]:
    """Return a row for each tool on one case of the photo benchmark. The first has `start`."""
    table = pd.read_csv(metrics / f"photos/{file}.csv", index_col=["case", "tool", "kind"])
    rows = []
    for tool, values in table.xs((case, "all"), level=["case", "kind"]).iterrows():
        cells = (shown(values[key], form) for key, form in FORMATS.items())
        rows.append([*start, tool_name(tool), *cells])
        start = [""] * len(start)
    return rows


def tool_name(tool: str) -> str:
    return "`rkm`" if tool == "rkm" else tool


def damage(metrics: Path) -> str:
    cases = {
        "common kinds": "Common",
        "35% damaged": "Common, in 35%",
        "development kinds": "Development",
        "held-out kinds": "Held out",
    }
    rows = []
    for name in ("flowers", "objects"):
        for case, label in cases.items():
            rows += scanned(metrics, f"{name}-damage", case, [name.title(), label])
    return markdown_table(["Set", "Kinds", *SCAN_COLUMNS], rows)


def off_topic(metrics: Path) -> str:
    cases = {
        "Flowers with 2% objects": ("flowers-topic", "2% off topic"),
        "Each CIFAR-10 class with 5% of the others": ("cifar10-classes", "one class, 5% others"),
        "… with 10%": ("cifar10-classes", "one class, 10% others"),
        "… with 20%": ("cifar10-classes", "one class, 20% others"),
        "Objects alone, which have no subject": ("objects-topic", "nothing planted"),
    }
    rows = [row for label, case in cases.items() for row in scanned(metrics, *case, [label])]
    # CleanVision has no check for the subject.
    return markdown_table(["Set", *SCAN_COLUMNS], (row for row in rows if "CleanVision" not in row))


def copies(metrics: Path) -> str:
    sets = {"flowers": "Flowers", "objects": "Objects", "tiles": "Flawless tiles", "mnist": "MNIST"}
    rows = []
    for name, label in sets.items():
        table = pd.read_csv(metrics / f"photos/{name}-copies.csv", index_col=["tool", "kind"])
        for tool in table.index.unique("tool"):
            found = (shown(table.recall.get((tool, kind)), ".2f") for kind in ("all", "edited"))
            others = shown(table.others[tool, "all"], ",.0f")
            rows.append([label if tool == "rkm" else "", tool_name(tool), *found, others])
    header = ["Set", "Tool", "Plain copies found", "Edited copies found", "Others dropped"]
    return markdown_table(header, rows)


def other_checks(metrics: Path) -> str:
    cases = {
        "Flowers, 2% in a wrong folder": ("flowers-labels", "2% in a wrong folder"),
        "… 15%": ("flowers-labels", "15% in a wrong folder"),
        "Tiles": ("tiles-defects", "any defects"),
        "… held out": ("tiles-defects", "held-out defects"),
        "Odd sizes": ("flowers-sizes", "ten odd sizes"),
    }
    rows = [row for label, case in cases.items() for row in scanned(metrics, *case, [label])]
    return markdown_table(["Set", *SCAN_COLUMNS], rows)


def evidence(metrics: Path) -> str:
    sets = {"flowers": "Flowers", "cifar10": "CIFAR-10", "mnist": "MNIST"}
    rows = []
    for file, name in sets.items():
        table = pd.read_csv(metrics / f"evidence/{file}.csv", index_col="evidence")
        for (kind, share), case in table.groupby(["kind", "share"]):
            cells = (
                ", ".join(shown(case[key][each], FORMATS[key]) for key in FLAGGING)
                for each in ("model", "scan", "both")
            )
            rows.append([name, f"`{kind}`, {share:.0%}", *cells])
    return markdown_table(["Set", "Damage", "The detector alone", "The scan alone", "Both"], rows)


def scale(metrics: Path) -> str:
    forms = {"images": ",.0f", "seconds": ",.0f", "time over the smaller": ".1f", "peak GB": ".1f"}
    forms |= {"exact neighbours found": ".3f", "copies found": ".2f", "wrong labels found": ".2f"}
    table = pd.read_csv(metrics / "photos/scale.csv")
    rows = [[shown(row[key], form) for key, form in forms.items()] for _, row in table.iterrows()]
    return markdown_table([key[0].upper() + key[1:] for key in forms], rows)


def coco_export(metrics: Path) -> str:
    forms = {"images": ",.0f", "boxes": ",.0f", "file_mb": ".0f", "seconds": ".1f"}
    forms |= {"memory_gb": ".2f"}
    table = pd.read_csv(metrics / "review/coco.csv")
    rows = [[shown(row[key], form) for key, form in forms.items()] for _, row in table.iterrows()]
    return markdown_table(["Images", "Boxes", "File, MB", "Seconds", "Peak memory, GB"], rows)


def precision(metrics: Path) -> str:
    files = (metrics / f"precision/{name}.csv" for name in ("model", "repair"))
    rows = []
    for name, runs in pd.concat(map(pd.read_csv, files)).groupby("measure", sort=False):
        form = ".4f" if "AUC" in name else ".2f"
        changes = (runs.bfloat16 - runs.float32).agg(["min", "max"])
        means = (shown(runs[key].mean(), form) for key in ("float32", "bfloat16"))
        rows.append([name, *means, " to ".join(shown(x, f"+{form}") for x in changes)])
    return markdown_table(["Measure", "float32", "bfloat16", "One seed's change"], rows)


def detail(metrics: Path) -> str:
    # These runs get one row each, without their controls.
    variants = {"cifar10_hour": "… with `--minutes 60`", "cifar10_few": "… 200 images, a long run"}
    sets = {
        "cifar10": "CIFAR-10",
        **variants,
        "faces": "Faces",
        "fashion_mnist": "Fashion-MNIST",
        "mnist": "MNIST",
    }
    arms = {
        "ours": "With detail",
        "no_weights": "… but no weights",
        "no_code": "… but no codes",
        "no_detail": "Without detail",
        "real": "Real images",
    }
    forms = {"fd": ".1f", "precision": ".2f", "recall": ".2f", "nearest": ".3f", "copies": ".2%"}
    forms["samples_by_pixels"] = ".1%"
    rows = []
    for file, name in sets.items():
        table = pd.read_csv(metrics / f"detail/{file}.csv", index_col="arm")
        for arm in ["ours"] if file in variants else filter(table.index.__contains__, arms):
            values = (shown(table[key][arm], form) for key, form in forms.items())
            rows.append([name if arm == "ours" else "", arms[arm], *values])
    header = ["Set", "Model", "FD", "Precision", "Recall", "Nearest", "Copies", "Drawn again"]
    return markdown_table(header, rows)


def repair(metrics: Path) -> str:
    labels = {
        "clean": "None",
        **{f"noise {sigma}": f"Noise, σ = {sigma}" for sigma in (10, 25, 50)},
        "noise 25, JPEG 90": "Noise, σ = 25, then JPEG of quality 90",
        "JPEG 10": "JPEG of quality 10",
        "blur 1.5": "Blur, σ = 1.5",
    }
    table = pd.read_csv(metrics / "repair/quality.csv", index_col="case")
    rows = []
    for case, label in labels.items():
        given, *others = (
            shown(table[k][case], ".1f") for k in ("given", "repaired", "non-local means")
        )
        rows.append([label, "" if case == "clean" else given, *others, f"{table.chosen[case]:.1%}"])
    return markdown_table(["Damage", "Given", "Repaired", "Non-local means", "Taken"], rows)


def camera_noise(metrics: Path) -> str:
    labels = {
        "alone": "Noisy crops, with nothing else in the folder",
        "learnt from clean photos": "Noisy crops, with a repairer of the flowers",
        "means of many shots": "Their clean means, with that repairer",
        "clean photos": "Other flowers as they come, with that repairer",
    }
    rows = []
    for case, row in pd.read_csv(metrics / "repair/camera.csv", index_col="case").iterrows():
        scores = (shown(row[k], ".2f") for k in ("given", "repaired", "non-local means"))
        rows.append(
            [labels.get(case, f"… {case}"), f"{row.images:.0f}", *scores, f"{row.taken:.1%}"]
        )
    return markdown_table(
        ["Images", "Count", "Given", "Repaired", "Non-local means", "Taken"], rows
    )


def detected(metrics: Path, query: str, column: str, how: str) -> pd.Series:
    """Aggregate one column of the small-image benchmark for each method, over the rows queried."""
    table = pd.read_csv(metrics / "quality/detection.csv")
    return table.query(query).groupby("method")[column].agg(how)


def small_images(metrics: Path) -> str:
    standard, held_out, clean = (f"suite == '{x}'" for x in ("standard", "held_out", "clean"))
    subject = "suite == 'subject' and dataset =="
    lines = [
        ("Standard kinds: mean AUC", standard, "auc", "mean"),
        ("… lowest AUC", standard, "auc", "min"),
        ("… mean F1", standard, "f1", "mean"),
        ("Held-out kinds: mean AUC", held_out, "auc", "mean"),
        ("… lowest AUC", held_out, "auc", "min"),
        ("… mean F1", held_out, "f1", "mean"),
        ("`placeholder` and `mixed`: mean AUC", "suite == 'seen'", "auc", "mean"),
        ("Noise at 2%: lower F1 of the two sets", "fraction == 0.02", "f1", "min"),
        ("… at 5%", "fraction == 0.05", "f1", "min"),
        ("… at 35%", "fraction == 0.35", "f1", "min"),
        ("Wrong subject, MNIST: mean AUC", f"{subject} 'mnist'", "auc", "mean"),
        ("Wrong subject, Fashion-MNIST", f"{subject} 'fashion'", "auc", "mean"),
        ("Clean set: share flagged, higher of the two", clean, "false_flags", "max"),
        ("… in the worst class", clean, "worst_class", "max"),
    ]
    rows = []
    for label, query, column, how in lines:
        values = detected(metrics, query, column, how)[list(DETECTORS)].round(3)
        best = values.min() if query == clean else values.max()
        rows.append([label, *(f"**{x:.3f}**" if x == best else f"{x:.3f}" for x in values)])
    return markdown_table(["On MNIST and Fashion-MNIST", *DETECTORS.values()], rows)


def alternatives(metrics: Path) -> str:
    models = {
        "ours": "Ours",
        "clean_only": "Ours, on the clean images alone",
        "ecod_then_vae": "ECOD, told the true rate, then a VAE",
        "unweighted": "Gen-RKM without weights",
        "real_images": "Real images",
        "median_image": "The median training image",
    }
    forms = {"fd": ".1f", "fd_gaussian": ".1f"}
    forms |= dict.fromkeys(("mae", "mae_projection", "nearest"), ".3f")
    table = pd.read_csv(metrics / "quality/generation.csv", index_col=["method", "dataset"])
    rows = []
    for model, label in models.items():
        both = table.loc[model].loc[["mnist", "fashion"]]
        cells = (", ".join(shown(x, form) for x in both[k].dropna()) for k, form in forms.items())
        rows.append([label, *cells])
    header = ["Model", "FD", "FD, one Gaussian", "MAE", "MAE, projection", "Nearest"]
    return markdown_table(header, rows)


def model_headlines(metrics: Path) -> str:
    suites = {"Seven kinds, used in development": "standard", "Eight kinds, held out": "held_out"}
    rows = []
    for label, suite in suites.items():
        auc, f1 = (detected(metrics, f"suite == '{suite}'", key, "mean") for key in ("auc", "f1"))
        ours, peer = ([f"{auc[method]:.3f}", f"{f1[method]:.2f}"] for method in ("ours", "ecod"))
        rows.append([label, *ours, *peer])
    return markdown_table(["Damage", "`rkm fit`: AUC", "F1", "ECOD: AUC", "F1"], rows)


def weight_headlines(metrics: Path) -> str:
    table = pd.read_csv(metrics / "quality/generation.csv", index_col=["method", "dataset"])
    methods = {
        "unweighted": "Without weights",
        "ours": "`rkm fit`",
        "ecod_then_vae": "ECOD, told the rate, then a VAE",
    }
    rows = [
        [label, *(shown(table.fd[method, name], ".1f") for method in methods)]
        for name, label in (("mnist", "MNIST"), ("fashion", "Fashion-MNIST"))
    ]
    return markdown_table(["Fréchet distance", *methods.values()], rows)


def sample_headlines(metrics: Path) -> str:
    arms = {"no_detail": "Without `--detail`", "ours": "With `--detail`", "real": "Real images"}
    rows = []
    sets = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
    for name, label in sets.items():
        distances = pd.read_csv(metrics / f"detail/{name}.csv").groupby("arm").fd.mean()
        rows.append([label, *(shown(distances[arm], ".1f") for arm in arms)])
    return markdown_table(["Fréchet distance", *arms.values()], rows)


def repair_headlines(metrics: Path) -> str:
    cases = {
        "A camera's own noise": ("camera", "alone"),
        "Planted noise, σ = 25": ("quality", "noise 25"),
        "Planted noise, σ = 50": ("quality", "noise 50"),
    }
    columns = {
        "given": "As given",
        "repaired": "`rkm repair`",
        "non-local means": "Non-local means",
    }
    rows = []
    for label, (file, case) in cases.items():
        row = pd.read_csv(metrics / f"repair/{file}.csv", index_col="case").loc[case]
        rows.append([label, *(shown(row[key], ".1f") for key in columns)])
    return markdown_table(["PSNR in dB", *columns.values()], rows)


TABLES = (
    *(damage, off_topic, copies, other_checks, evidence, scale, coco_export, precision),
    *(detail, repair, camera_noise, small_images, alternatives),
    *(model_headlines, weight_headlines, sample_headlines, repair_headlines),
)
