"""The default scan beside its peers, on a set whose faults people have labelled.

SET holds `images/` and `truth.csv`, with the columns `path`, `bad` and `kind`. The whole set is
scanned, and one part of it is measured. What is measured follows from what else the set has:

\b
score          a column with people's opinion of each image's quality
true_label     a column with each image's class, to compare with its folder
labels_*.csv   other labels to compare with it, in the columns `path` and `label`
pairs.csv      the copies, in the columns `a`, `b` and `kind`

The held-out part is a third of the set, drawn by scene or group. `rkm` stands for the checks that
concern the task: `damaged` and `off_topic`, with `low_quality` for photos and retinas; `duplicate`;
or `wrong_label`. A phone photo is poor under an opinion of 30, and good from 60. Middling photos
and usable retinas count as neither found nor false, but F1 and AUC take them for not bad. A pair
is found if it shares a group, and any other image is false if it is in a group. The published
phone photos and CIFAR-10 images were recoded as JPEG, and the retinas have 200 pixels.

The peers run with their defaults, and get the scan's embeddings where they need any. Datalab finds
wrong labels by its own neighbours, or by a five-fold logistic regression. The baselines'
thresholds were not chosen on these sets. They flag:

\b
variance of the Laplacian      under 100, in grey levels at the image's own size
distance from the mean image   at 32×32 pixels, 1.5 interquartile ranges over the upper quartile
pixel correlation              pairs over 0.95, at 32×32 pixels
neighbour vote                 an image if over eight of its ten nearest have another label

The peers come with `pip install -e '.[pipeline,benchmark]'`.
"""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

import click
import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from scipy.stats import spearmanr

from benchmarks.photos import contenders, copies
from benchmarks.photos.cases import photos_in
from benchmarks.photos.contenders import Detection
from benchmarks.real_sets import read_truth
from rkm import Scanner
from rkm.experiments.metrics.errors import detection_metrics
from rkm.scan.checks import CHECK_NAMES

# These checks concern junk, and where people have scored the quality, so does `low_quality`.
JUNK_CHECKS = ("damaged", "off_topic")


class Figure(NamedTuple):
    case: str
    tool: str
    measure: str
    value: float | None
    n: int  # how many images or pairs it is measured on


@dataclass(frozen=True)
class Scan:
    """The default scan of some files. Each field has a row for each of them, in the same order."""

    paths: list[Path]
    truth: pd.DataFrame  # by path, with the further column `measured`
    table: pd.DataFrame
    embeddings: np.ndarray

    @classmethod
    def of(cls, images: Path, truth: pd.DataFrame) -> Self:
        paths = [images / name for name in truth.index]
        scanner = Scanner().fit(paths)
        return cls(paths, truth, pd.DataFrame(scanner.table_, truth.index), scanner.embeddings_)

    def detection(self, checks: list[str]) -> Detection:
        """Return the worst score of these checks, and whether any of them flags each image."""
        scores = self.table[checks].astype(float).max(axis=1).fillna(0).to_numpy()
        return Detection(scores, scores > 1)


@click.command(help=__doc__)
@click.argument(
    "folder", metavar="SET", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--part", type=click.Choice(["held-out", "development"]), default="held-out", show_default=True
)
@click.option(
    "--bad-share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Also scan a folder that is drawn from the part alone, with this share of bad images.",
)
@click.option("--peers/--no-peers", default=True, show_default=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A CSV of the figures.")
def main(
    folder: Path, part: str, bad_share: float | None, peers: bool, output: Path | None
) -> None:
    images = folder / "images"
    truth = read_truth(folder).set_index("path")
    truth["measured"] = truth.held_out == (part == "held-out")
    # A file that the truth does not list is scanned with the others, but not measured.
    truth = truth.reindex([path.relative_to(images).as_posix() for path in photos_in(images)])
    truth = truth.assign(measured=truth.measured.eq(True), bad=truth.bad.eq(1))
    scan = Scan.of(images, truth)

    figures: list[Figure] = []
    has_own_case = np.zeros(len(truth), bool)
    if (folder / "pairs.csv").exists():
        pairs = pd.read_csv(folder / "pairs.csv", dtype=str)
        figures += copy_figures(scan, pairs, peers)
        has_own_case |= truth.index.isin([*pairs.a, *pairs.b])
    if "true_label" in truth:
        figures += label_figures(scan, sorted(folder.glob("labels_*.csv")), peers)
        has_own_case |= _is_wrong(truth, scan.table.label).to_numpy()
    is_faulty = truth.bad & ~has_own_case
    figures += fault_figures("whole set", scan, is_faulty, peers)
    if bad_share:
        drawn = draw(is_faulty[truth.measured], bad_share)
        smaller = Scan.of(images, truth.loc[drawn])
        figures += fault_figures(f"{bad_share:.0%} bad", smaller, is_faulty[drawn], peers)

    table = pd.DataFrame(figures).astype({"value": float})
    for case, rows in table.groupby("case", sort=False):
        rows = rows.assign(measure=rows.measure + " (n=" + rows.n.astype(str) + ")")
        wide = rows.pivot_table("value", "tool", "measure", sort=False).rename_axis(index=None)
        click.echo(f"{wide.rename_axis(columns=case).round(3).to_string(na_rep='')}\n")
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        table.round(4).to_csv(output, index=False)


def draw(is_bad: pd.Series, share: float) -> pd.Index:
    """Return the paths of the largest folder in which this share of the images is bad."""
    if is_bad.nunique() < 2:
        raise click.UsageError("--bad-share needs poor or junk images in the part, and others.")
    size = min(is_bad.sum() / share, (~is_bad).sum() / (1 - share))
    bad = is_bad[is_bad].sample(round(size * share), random_state=0)
    others = is_bad[~is_bad].sample(round(size * (1 - share)), random_state=0)
    return bad.index.union(others.index)


def fault_figures(case: str, scan: Scan, is_faulty: pd.Series, peers: bool) -> Iterator[Figure]:
    """Yield the share of each kind that is flagged, and how well poor or junk images are ranked.

    The tool `rkm` stands for the checks that concern such images.
    """
    truth, has_score = scan.truth, "score" in scan.truth
    ran = [name for name in CHECK_NAMES if name in scan.table and scan.table[name].notna().any()]
    concerned = (*JUNK_CHECKS, "low_quality") if has_score else JUNK_CHECKS
    tools = {"rkm, any check": scan.detection(ran)}
    tools |= {f"rkm, {name}": scan.detection([name]) for name in ran}
    if is_faulty.any():
        tools = {"rkm": scan.detection([name for name in ran if name in concerned])} | tools
    if is_faulty.any() and peers:
        tools["CleanVision"] = contenders.cleanvision(scan.paths)
        tools["Datalab"] = contenders.datalab(scan.embeddings)
        if has_score:
            tools["variance of the Laplacian"] = contenders.laplacian(scan.paths)
        else:
            tools["distance from the mean image"] = contenders.distance_from_mean(scan.paths)

    rows = truth.measured.to_numpy()
    bad, kinds = is_faulty.to_numpy()[rows], truth.kind.to_numpy()[rows]
    for tool, (scores, flags) in tools.items():
        if bad.any():
            yield from _detection_figures(case, tool, bad, Detection(scores[rows], flags[rows]))
        for kind in sorted(set(kinds)):
            yield _share(case, tool, kind, flags[rows][kinds == kind])
    if has_score:
        # A score may rise with the quality or, as a grade does, fall with it.
        badness = truth.score * np.sign(truth.score.corr(truth.bad))
        ranks = {tool: each.scores for tool, each in tools.items()}
        ranks["rkm"] = -scan.table.quality.astype(float).to_numpy()
        for tool, scores in ranks.items():
            known = rows & np.isfinite(scores) & badness.notna().to_numpy()
            if len(set(scores[known])) > 1:
                value = spearmanr(scores[known], badness[known]).statistic
                yield Figure(case, tool, "rank_correlation", value, known.sum())


def label_figures(scan: Scan, files: list[Path], peers: bool) -> Iterator[Figure]:
    """Yield how well wrong labels are found in the folders, in each file and in the true labels."""
    truth, folders = scan.truth, scan.table.label
    cases = {"folders": folders}
    for file in files:
        given = pd.read_csv(file, dtype=str).set_index("path").label
        cases[file.stem] = given.reindex(truth.index).fillna("")
    cases["true labels"] = _true_labels(truth).fillna(folders)
    rows = (truth.measured & truth.true_label.notna()).to_numpy()
    for case, labels in cases.items():
        scanner = Scanner("wrong_label").fit(scan.paths, labels)
        tools = {"rkm": Detection(scanner.outlier_scores_, scanner.outlier_mask_)}
        if peers:
            tools |= contenders.label_peers(scan.embeddings, labels.tolist())
        wrong = _is_wrong(truth, labels).to_numpy()[rows]
        for tool, (scores, flags) in tools.items():
            yield from _detection_figures(case, tool, wrong, Detection(scores[rows], flags[rows]))


def copy_figures(scan: Scan, pairs: pd.DataFrame, peers: bool) -> Iterator[Figure]:
    """Yield the share of each kind of pair that is grouped, and of the other images that are."""
    truth, table = scan.truth, scan.table
    groups = {"rkm": table.duplicate_of.mask(table.duplicate_of == "", table.path)}
    if "similar_group" in table:
        groups["rkm, similar_group"] = table.similar_group
    if peers:
        groups |= {tool: pd.Series(each, truth.index) for tool, each in _peer_groups(scan).items()}
    is_other = truth.measured & ~truth.index.isin([*pairs.a, *pairs.b])
    pairs = pairs[pairs.a.isin(truth.index[truth.measured]) & pairs.b.isin(truth.index)]
    for tool, group in groups.items():
        for kind, each in pairs.groupby("kind"):
            is_grouped = group[each.a].notna().to_numpy() & (
                group[each.a].to_numpy() == group[each.b].to_numpy()
            )
            yield _share("copies", tool, kind, is_grouped)
        has_company = group.notna() & group.duplicated(keep=False)
        yield _share("copies", tool, "false_flags", has_company[is_other].to_numpy())


def _peer_groups(scan: Scan) -> dict[str, list[str]]:
    """Return the group that each peer gives each image."""
    # imagededup reads one folder without subfolders, and both peers report files by their names.
    names = [f"{row}{path.suffix}" for row, path in enumerate(scan.paths)]
    with (
        TemporaryDirectory() as scratch,
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        for name, path in zip(names, scan.paths, strict=True):
            Path(scratch, name).write_bytes(path.read_bytes())
        links = {"CleanVision": copies.cleanvision_links([Path(scratch, name) for name in names])}
        links |= copies.imagededup_links(
            Path(scratch), dict(zip(names, scan.embeddings, strict=True))
        )
    for tool, pairs in (
        ("Datalab", contenders.datalab_pairs(scan.embeddings)),
        ("pixel correlation", contenders.correlated_pairs(scan.paths)),
    ):
        links[tool] = [(names[a], names[b]) for a, b in pairs]
    groups = {}
    for tool, each in links.items():
        sets = DisjointSet(names)
        for link in each:
            sets.merge(*link)
        groups[tool] = [sets[name] for name in names]
    return groups


def _true_labels(truth: pd.DataFrame) -> pd.Series:
    """Return them as text, like the names of folders, even where the classes are numbers."""
    return truth.true_label.convert_dtypes().astype(object).map(str, na_action="ignore")


def _is_wrong(truth: pd.DataFrame, labels: pd.Series) -> pd.Series:
    return truth.true_label.notna() & (labels != "") & (labels != _true_labels(truth))


def _detection_figures(
    case: str, tool: str, bad: np.ndarray, detection: Detection
) -> Iterator[Figure]:
    counts = {"recall": bad.sum(), "false_flags": (~bad).sum()}
    for measure, value in detection_metrics(bad, *detection).items():
        if value is not None:
            yield Figure(case, tool, measure, value, counts.get(measure, len(bad)))


def _share(case: str, tool: str, measure: str, mask: np.ndarray) -> Figure:
    return Figure(case, tool, measure, mask.mean() if len(mask) else None, len(mask))


if __name__ == "__main__":
    main()
