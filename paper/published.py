"""The results of Pandey, Schreurs and Suykens (2020), and when ours may stand beside them."""

from typing import Any

METHODS = ("vae", "beta_vae", "gen_rkm", "robust")
# The paper's Table 1, in the order of METHODS.
FID = {
    "mnist": (142.54, 187.21, 134.95, 87.32),
    "fashion_mnist": (245.84, 291.11, 163.51, 153.32),
    "cifar10": (201.21, 241.23, 187.08, 132.6),
    "svhn": (168.21, 234.87, 112.45, 98.14),
    "dsprites": (234.51, 298.21, 182.65, 160.56),
    "shapes3d": (233.18, 252.41, 177.29, 131.18),
}
MNIST_MAE = {"vae": 0.434, "gen_rkm": 0.415, "robust": 0.206}
# The paper's Table 2, in the order of DCI_KEYS.
DCI = {
    "dsprites": {
        "beta_vae": (0.19, 0.16, 6.42, 0.13, 0.32, 1.39),
        "gen_rkm": (0.07, 0.07, 5.82, 0.25, 0.27, 5.91),
        "robust": (0.21, 0.21, 9.13, 0.36, 0.38, 5.95),
    },
    "shapes3d": {
        "beta_vae": (0.24, 0.28, 2.72, 0.12, 0.13, 2.15),
        "gen_rkm": (0.14, 0.14, 3.03, 0.15, 0.15, 1.09),
        "robust": (0.47, 0.49, 3.13, 0.44, 0.45, 1.02),
    },
}
DCI_KEYS = [
    f"dci_{regressor}_{score}"
    for regressor in ("lasso", "forest")
    for score in ("disentanglement", "completeness", "informativeness")
]
# Each of our stand-ins, with the paper's data set that it stands in for.
MODELLED_ON = {
    "mnist_5k": "mnist",
    "cifar10_jpeg": "cifar10",
    "sprites": "dsprites",
    "rooms": "shapes3d",
}

# What the paper ran: data.train_size, contaminate.kind, model.channels and model.n_components.
_NOISY = (3000, "noise", [32, 64], 10)
_PROTOCOLS = {
    "dsprites": (1024, "shapes", [20, 40, 80], 2),
    "shapes3d": (1200, "shapes", [20, 40, 80], 3),
}


def values(dataset: str) -> dict[str, dict[str, float]]:
    """Return the published values by our name of the metric, and then by method."""
    found = {"fid": dict(zip(METHODS, FID[dataset], strict=True))} if dataset in FID else {}
    if dataset == "mnist":
        found["projection_mae"] = MNIST_MAE  # The paper denoises by projection.
    for index, key in enumerate(DCI_KEYS if dataset in DCI else ()):
        found[key] = {method: row[index] for method, row in DCI[dataset].items()}
    return found


def as_written(value: object) -> str:
    """Return a parameter's value as params.yaml spells it."""
    return "auto" if value is None else str(value)


def why_not_comparable(metric: str, params: dict[str, Any]) -> str | None:
    """Say why a run with these parameters does not measure what the paper did, or return None.

    The schedule, sampler and weighting are the method under test, and may differ.
    """
    dataset = params["dataset"]
    if dataset not in FID:
        return f"{'a folder' if dataset == 'folder' else dataset} is another data set"
    keys = ("data.train_size", "contaminate.kind", "model.channels", "model.n_components")
    needed = dict(zip(keys, _PROTOCOLS.get(dataset, _NOISY), strict=True))
    needed |= {"contaminate.fraction": 0.2, "beta_vae.beta": 3, "gen_rkm.model": "gen_rkm"}
    needed["contaminate.strength"] = 1
    needed["data.test_size"] = None if dataset in DCI else 5000
    if metric == "fid":
        needed = {"evaluate.features": "inception", "evaluate.samples": 4000} | needed
    for key, value in needed.items():
        if params[key] != value:
            return f"{key} is {as_written(params[key])}, not {as_written(value)}"
    return "the paper's scale is unknown" if metric.endswith("informativeness") else None
