"""The tables of the benchmarks' results, for the docs and the README.

Each function in TABLES takes the folder `metrics/`, and returns one table as Markdown.
"""

from pathlib import Path

import pandas as pd

from paper.markup import markdown_table

FORMATS = {"recall": ".2f", "false_flags": ".1%", "f1": ".2f", "auc": ".3f"}


def shown(value: float | None, form: str) -> str:
    return "" if pd.isna(value) else format(value, form)


def with_deviation(values: pd.Series, form: str) -> str:
    """Return the mean, with the deviation if there are several values."""
    mean, deviation = shown(values.mean(), form), shown(values.std(), form.removeprefix("+"))
    return f"{mean} ± {deviation}" if deviation else mean


def scale(metrics: Path) -> str:
    forms = {"images": ",.0f", "seconds": ",.0f", "time over the smaller": ".1f", "peak GB": ".1f"}
    forms |= {"exact neighbours found": ".3f", "copies found": ".2f", "wrong labels found": ".2f"}
    table = pd.read_csv(metrics / "photos/scale.csv")
    rows = [[shown(row[key], form) for key, form in forms.items()] for _, row in table.iterrows()]
    return markdown_table([key[0].upper() + key[1:] for key in forms], rows)


def precision(metrics: Path) -> str:
    files = (metrics / f"precision/{name}.csv" for name in ("model", "repair"))
    rows = []
    for name, runs in pd.concat(map(pd.read_csv, files)).groupby("measure", sort=False):
        form = ".4f" if "AUC" in name else ".2f"
        changes = (runs.bfloat16 - runs.float32).agg(["min", "max"])
        means = (shown(runs[key].mean(), form) for key in ("float32", "bfloat16"))
        rows.append([name, *means, " to ".join(shown(x, f"+{form}") for x in changes)])
    return markdown_table(["Measure", "float32", "bfloat16", "One seed's change"], rows)


def planted(metrics: Path) -> str:
    """The best peer is the one with the highest F1."""
    cases = {
        "Common kinds of damage": ("flowers-damage", "common kinds"),
        "Held-out kinds of damage": ("flowers-damage", "held-out kinds"),
        "Flowers with 2% objects": ("flowers-topic", "2% off topic"),
        "A CIFAR-10 class with 10% others": ("cifar10-classes", "one class, 10% others"),
        "Flowers, 2% in a wrong folder": ("flowers-labels", "2% in a wrong folder"),
        "Held-out defects of tiles": ("tiles-defects", "held-out defects"),
    }
    rows = []
    for label, (file, case) in cases.items():
        table = pd.read_csv(metrics / f"photos/{file}.csv", index_col=["case", "kind", "tool"])
        tools = table.xs((case, "all"), level=["case", "kind"])
        ours = (shown(tools[key]["rkm"], form) for key, form in FORMATS.items())
        best = tools.f1.drop("rkm").idxmax()
        rows.append([label, *ours, best, shown(tools.f1[best], FORMATS["f1"])])
    return markdown_table(["Fault", "Found", "False", "F1", "AUC", "Best peer", "Its F1"], rows)


def feedback(metrics: Path) -> str:
    # Each title has its file and its case. Without a case, the row is the mean of all of them.
    sets = {
        "Junk among cats and dogs": ("pets", "whole"),
        "Retinas": ("retinas", "whole"),
        "Phone photos": ("phone_photos", "whole"),
        "Flowers with held-out kinds of damage": ("planted", None),
        "CIFAR-10 with one class unwanted": ("cifar10", None),
    }
    rows = []
    for title, (file, case) in sets.items():
        table = pd.read_csv(metrics / f"feedback/{file}.csv")
        runs = table if case is None else table[table.case == case]
        careful, careless = runs[runs.slips == 0], runs[runs.slips > 0]
        counts = careful.fixed_50, careful.learning_50, careless.learning_50
        rows.append([title, *(f"{count.mean():.0f}" for count in counts)])
    return markdown_table(["Set", "Scan's order", "Queue", "Queue, careless reviewer"], rows)


def repair(metrics: Path) -> str:
    planted_damage = pd.read_csv(metrics / "repair/quality.csv", index_col="case")
    planted_damage.loc["clean", "given"] = None  # An unchanged image has no finite PSNR.
    camera = pd.read_csv(metrics / "repair/camera.csv", index_col="case")
    table = pd.concat([camera.rename(columns={"taken": "chosen"}), planted_damage])
    labels = {
        "alone": "A camera's own noise",
        **{f"noise {sigma}": f"Noise, σ = {sigma}" for sigma in (10, 25, 50)},
        "JPEG 10": "JPEG of quality 10",
        "blur 1.5": "Blur",
        "clean": "None",
    }
    forms = {"given": ".1f", "repaired": ".1f", "non-local means": ".1f", "chosen": ".0%"}
    rows = [
        [label, *(shown(table[key][case], form) for key, form in forms.items())]
        for case, label in labels.items()
    ]
    return markdown_table(["Damage", "Before", "Repaired", "Non-local means", "Selected"], rows)


def detection(metrics: Path) -> str:
    table = pd.read_csv(metrics / "quality/detection.csv")
    means = table.groupby(["suite", "method"])[["auc", "f1"]].mean()
    suites = {"standard": "Seven kinds, used in development", "held_out": "Eight kinds, held out"}
    methods = {"ours": "`rkm fit`", "paper": "The paper's scheme", "ecod": "ECOD"}
    rows = []
    for suite, title in suites.items():
        for method, label in methods.items():
            cells = (shown(means[key][suite, method], FORMATS[key]) for key in ("f1", "auc"))
            rows.append([title if method == "ours" else "", label, *cells])
    return markdown_table(["Damage", "Detector", "F1", "AUC"], rows)


def weights(metrics: Path) -> str:
    table = pd.read_csv(metrics / "quality/generation.csv", index_col=["method", "dataset"])
    methods = {
        "unweighted": "Without weights",
        "ours": "`rkm fit`",
        "ecod_then_vae": "ECOD, then a VAE",
        "clean_only": "Clean images only",
    }
    rows = [
        [label, *(shown(table.fd[method, name], ".1f") for method in methods)]
        for name, label in (("mnist", "MNIST"), ("fashion", "Fashion-MNIST"))
    ]
    return markdown_table(["Set", *methods.values()], rows)


def detail(metrics: Path) -> str:
    sets = {
        "mnist": "MNIST",
        "fashion_mnist": "Fashion-MNIST",
        "faces": "Faces",
        "cifar10": "CIFAR-10",
        "cifar10_hour": "CIFAR-10, for an hour",
        "cifar10_few": "CIFAR-10, 200 images",
    }
    columns = {
        "FD without detail": ("no_detail", "fd", ".1f"),
        "FD with detail": ("ours", "fd", ".1f"),
        "FD of real images": ("real", "fd", ".1f"),
        "Recall": ("ours", "recall", ".2f"),
        "Withheld": ("ours", "samples_by_pixels", ".1%"),
    }
    rows = []
    for file, name in sets.items():
        table = pd.read_csv(metrics / f"detail/{file}.csv", index_col="arm")
        rows.append([name, *(shown(table[key][arm], form) for arm, key, form in columns.values())])
    return markdown_table(["Set", *columns], rows)


TABLES = (scale, precision, planted, feedback, repair, detection, weights, detail)
