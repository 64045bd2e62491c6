"""Tables of the benchmarks' results."""

from pathlib import Path

import pandas as pd

from paper.tables import markdown_table

FORMS = {"auc": ".3f", "recall": ".2f", "false_flags": ".1%", "f1": ".2f"}
FOUND = ("auc", "recall", "false_flags")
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


def scanned(metrics: Path, file: str, case: str, tool: str, keys: tuple[str, ...]) -> list[str]:
    table = pd.read_csv(metrics / f"photos/{file}.csv", index_col=["case", "tool", "kind"])
    return [shown(table[key][case, tool, "all"], FORMS[key]) for key in keys]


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
            tools = "rkm", "CleanVision", "Datalab"
            ours, *peers = (scanned(metrics, f"{name}-damage", case, x, FOUND) for x in tools)
            rows.append([name.title(), label, *ours, *map(", ".join, peers)])
    others = "CleanVision: AUC, recall, false", "Datalab: AUC, recall, false"
    return markdown_table(["Set", "Kinds", "AUC", "Recall", "False", *others], rows)


def off_topic(metrics: Path) -> str:
    cases = {
        "Flowers with 2% objects": ("flowers-topic", "2% strangers"),
        "Each CIFAR-10 class with 5% of the others": ("cifar10-classes", "one class, 5% others"),
        "… with 10%": ("cifar10-classes", "one class, 10% others"),
        "… with 20%": ("cifar10-classes", "one class, 20% others"),
        "Objects alone, which have no subject": ("objects-topic", "nothing planted"),
    }
    rows = []
    for label, case in cases.items():
        ours, peer = (scanned(metrics, *case, tool, tuple(FORMS)) for tool in ("rkm", "Datalab"))
        rows.append([label, *ours, ", ".join(filter(None, peer))])
    header = ["Set", "AUC", "Recall", "False", "F1", "Datalab: AUC, recall, false, F1"]
    return markdown_table(header, rows)


def copied(metrics: Path, name: str, tool: str) -> str:
    table = pd.read_csv(metrics / f"photos/{name}-copies.csv", index_col=["tool", "kind"])
    return f"{table.recall[tool, 'all']:.2f}; {table.others[tool, 'all']:.0f}"


def copies(metrics: Path) -> str:
    sets = {"flowers": "Flowers", "objects": "Objects", "tiles": "Sound tiles", "mnist": "MNIST"}
    tools = ["rkm", "CleanVision", "imagededup, hash", "imagededup, embeddings"]
    rows = [[label, *(copied(metrics, name, x) for x in tools)] for name, label in sets.items()]
    return markdown_table(["Set", "Ours", *tools[1:]], rows)


def audits(metrics: Path) -> str:
    rows, voters = [], ("Datalab", "neighbour vote")
    for label, file, case, peers in (
        ("Flowers, 2% in a wrong folder", "flowers-labels", "2% in a wrong folder", voters),
        ("… 15%", "flowers-labels", "15% in a wrong folder", voters),
        ("Tiles", "tiles-defects", "any defects", ("Datalab",)),
        ("… held out", "tiles-defects", "held-out defects", ("Datalab",)),
        ("Odd sizes", "flowers-sizes", "ten odd sizes", ("CleanVision",)),
    ):
        others = (
            f"{x}: {', '.join(scanned(metrics, file, case, x, ('auc', 'f1')))}" for x in peers
        )
        rows.append([label, *scanned(metrics, file, case, "rkm", tuple(FORMS)), "; ".join(others)])
    return markdown_table(["Set", "AUC", "Recall", "False", "F1", "Peers: AUC, F1"], rows)


def evidence(metrics: Path) -> str:
    sets = {"flowers": "Flowers", "cifar10": "CIFAR-10", "mnist": "MNIST"}
    rows = []
    for file, name in sets.items():
        table = pd.read_csv(metrics / f"evidence/{file}.csv", index_col="evidence")
        for (kind, share), case in table.groupby(["kind", "share"]):
            cells = (
                ", ".join(shown(case[key][each], FORMS[key]) for key in FOUND)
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


def precision(metrics: Path) -> str:
    files = (metrics / f"precision/{name}.csv" for name in ("scan", "model", "repair"))
    rows = []
    for name, runs in pd.concat(map(pd.read_csv, files)).groupby("measure", sort=False):
        form = ".4f" if "AUC" in name else ".2f"
        changes = (runs.bfloat16 - runs.float32).agg(["min", "max"])
        means = (shown(runs[key].mean(), form) for key in ("float32", "bfloat16"))
        rows.append([name, *means, " to ".join(shown(x, f"+{form}") for x in changes)])
    return markdown_table(["Measure", "float32", "bfloat16", "One seed's change"], rows)


def detail(metrics: Path) -> str:
    sets = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
    arms = {
        "ours": "With detail",
        "no_weights": "… but no weights",
        "no_code": "… but no Gen-RKM",
        "no_detail": "Without detail",
        "real": "Real images",
    }
    forms = {"fd": ".1f", "precision": ".2f", "recall": ".2f", "nearest": ".3f", "minutes": ".1f"}
    rows = []
    for file, name in sets.items():
        table = pd.read_csv(metrics / f"detail/{file}.csv").groupby("arm").mean()
        table["minutes"] = table.seconds / 60
        for arm in filter(table.index.__contains__, arms):
            values = (shown(table[key][arm], form) for key, form in forms.items())
            rows.append([name if arm == "ours" else "", arms[arm], *values])
    return markdown_table(["Set", "Model", "FD", "Precision", "Recall", "Nearest", "Minutes"], rows)


def repair(metrics: Path) -> str:
    labels = {
        "sound": "None",
        **{f"noise {sigma}": f"Noise, σ = {sigma}" for sigma in (10, 25, 50)},
        "noise 25, JPEG 90": "Noise, σ = 25, then JPEG of quality 90",
        "JPEG 10": "JPEG of quality 10",
        "blur 1.5": "Blur, σ = 1.5",
    }
    table, rows = pd.read_csv(metrics / "repair/quality.csv", index_col="case"), []
    for case, label in labels.items():
        given, *others = (
            shown(table[k][case], ".1f") for k in ("given", "repaired", "non-local means")
        )
        rows.append([label, "" if case == "sound" else given, *others, f"{table.chosen[case]:.1%}"])
    return markdown_table(["Damage", "Given", "Repaired", "Non-local means", "Taken"], rows)


def detected(metrics: Path, query: str, column: str, how: str) -> pd.Series:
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


TABLES = (
    *(damage, off_topic, copies, audits, evidence, scale, precision),
    *(detail, repair, small_images, alternatives),
)
