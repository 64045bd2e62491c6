"""Which rows `KernelPCA(robust=True)` rejects: python -m benchmarks.robust_kpca

Prints, for each set, the share rejected of its clean rows and of three kinds of outliers.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import scale

from rkm.machines import KernelPCA

ROWS = 240
SHARES = {"scattered": 0.1, "clump": 0.15, "uniform": 0.05}


def clean_sets(seed: int) -> Iterator[tuple[str, np.ndarray, int]]:
    """Yield each set's name, rows and number of components."""
    rng = np.random.default_rng(seed)
    yield "Gaussian, 2 columns", rng.normal(size=(ROWS, 2)), 2
    yield "Gaussian, 10 columns", rng.normal(size=(ROWS, 10)), 5
    plane = 2 * rng.normal(size=(ROWS, 2)) @ rng.normal(size=(2, 8))
    yield "Noisy plane", plane + rng.normal(0, 0.3, plane.shape), 2
    yield "3 blobs", datasets.make_blobs(ROWS, 5, centers=3, random_state=seed)[0], 3
    yield "6 blobs", datasets.make_blobs(ROWS, 4, centers=6, random_state=seed)[0], 4
    yield "Moons", datasets.make_moons(ROWS, noise=0.06, random_state=seed)[0], 4
    yield "Circles", datasets.make_circles(ROWS, noise=0.05, factor=0.4, random_state=seed)[0], 2
    yield "Swiss roll", datasets.make_swiss_roll(ROWS, noise=0.3, random_state=seed)[0], 5
    yield "Iris", scale(datasets.load_iris().data), 2
    yield "Wine", scale(datasets.load_wine().data), 5
    yield "Breast cancer", rng.permutation(scale(datasets.load_breast_cancer().data))[:ROWS], 5
    yield "Digits", rng.permutation(datasets.load_digits().data)[:ROWS], 10


def outliers(rows: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Draw the outliers of one kind. A radius is the rows' root mean square distance."""
    shape = int(SHARES[kind] * len(rows)), rows.shape[1]
    if kind == "uniform":
        return rng.uniform(rows.min(0), rows.max(0), shape)
    directions = rng.normal(size=shape)
    radii = np.sqrt(rows.var(0).sum()) * directions / np.linalg.norm(directions, axis=1)[:, None]
    if kind == "scattered":
        return rows.mean(0) + radii * rng.uniform(4, 8, (len(radii), 1))
    return rows.mean(0) + 5 * radii[0] + 0.05 * rows.std(0) * rng.normal(size=shape)


def rejected_shares(model: KernelPCA, rows: np.ndarray, rng: np.random.Generator) -> list[float]:
    shares = [np.mean(model.fit(rows).weights_ == 0)]
    for kind in SHARES:
        planted = outliers(rows, kind, rng)
        weights = model.fit(np.vstack([planted, rows[len(planted) :]])).weights_
        shares.append(np.mean(weights[: len(planted)] == 0))
    return [float(share) for share in shares]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.robust_kpca", description=__doc__)
    parser.add_argument("--seed", type=int, default=4, help="the limits were chosen on 0 to 3")
    seed = parser.parse_args().seed
    for kernel in ("rbf", "linear"):
        rng, table = np.random.default_rng([seed, 1]), {}
        for name, rows, components in clean_sets(seed):
            count = min(components, rows.shape[1]) if kernel == "linear" else components
            table[name] = rejected_shares(KernelPCA(count, kernel=kernel, robust=True), rows, rng)
        table["Mean"] = np.mean(list(table.values()), axis=0).tolist()
        print(f"\n| {kernel} | clean | {' | '.join(SHARES)} |\n|---|---|---|---|---|")
        for name, shares in table.items():
            print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
