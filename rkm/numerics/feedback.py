"""Relevance feedback: ranking the undecided images by a scan and a review's decisions together.

The chance that an image will be rejected is a logistic function of its place in the scan's order
and of its features, which are its subject and its texture. Three prior models are averaged, each by
how well it predicts the decisions: the scan alone, the scan corrected by the features, and the
features alone. So the order stays the scan's until the decisions give evidence for another.

A finding is visual if it is about what an image shows, as `damaged` is and a duplicate is not.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rkm.numerics.logistic import Examples, Model, averaged, sigmoid
from rkm.numerics.resemblance import MIXTURES, Resemblance, resemblance, sample
from rkm.numerics.similarity import Views

SUBJECT_ALONE = MIXTURES[:1]


class PriorModel(NamedTuple):
    """A belief about the logit of a rejection, before any decision."""

    probability: float
    bias: float  # the logit at the last flagged image
    slope: float  # how far it falls each time that the rank grows by a factor e
    # These say how far the decisions may move each part of the logit. That of the bias is 1.
    slope_deviation: float
    check_deviation: float
    feature_deviation: float

    def model(self, n_checks: int, mixture: np.ndarray, n_forms: int = 1) -> Model:
        """Return one of its forms. `mixture` has a share for each column of the views."""
        checks, features = np.full(n_checks, self.check_deviation), np.sqrt(mixture)
        deviations = np.r_[1, self.slope_deviation, checks, self.feature_deviation * features]
        means = np.r_[self.bias, self.slope, np.zeros(n_checks + len(features))]
        return Model(self.probability / n_forms, means, deviations)


class Settings(NamedTuple):
    """The tuned numbers, chosen on the development sets of `benchmarks.feedback`."""

    # This share of decisions is taken for label noise. More learns later, and less follows errors.
    error_rate: float = 0.05
    # Of the kept and of the rejected images, up to this many each are learnt from. More take time.
    max_examples: int = 800

    # With more probability for the last model, learning starts sooner, and more often by chance.
    scan_alone: PriorModel = PriorModel(0.5, 0, 1.5, 0.5, 0, 0)
    scan_and_features: PriorModel = PriorModel(0.25, 0, 1.5, 0.5, 0.4, 2)
    features_alone: PriorModel = PriorModel(0.25, -2.5, 0.2, 0.3, 0, 4)
    # Where the scan is trusted, a correction of the logit is shortened by this much. Less follows
    # faint leads sooner, and shuffles a good order by chance.
    min_correction: float = 1.5
    # This many of the first images are chosen from `n_candidates` so as to differ from each other.
    # A higher penalty finds a first example sooner, and follows it up more slowly.
    n_varied: int = 20
    n_candidates: int = 200
    likeness_penalty: float = 1
    # A finding that is not visual starts as if the reviewer had upheld it this many times.
    finding_pseudocount: float = 2

    # Resembling rejected images that the scan missed adds up to this much to a logit. It stands in
    # for the contrast with kept images, and fades as there are more of those.
    lift: float = 3
    # An image counts as like the rejected ones only if its own rejection is at least this likely.
    min_suspect_chance: float = 0.5
    # This many of the commonest changes of class are learnt. Each takes time.
    max_relabellings: int = 10
    # Each repeat of a change multiplies by this the odds that its images have features in common.
    odds_per_relabel: float = 2


SETTINGS = Settings()


class Prior(NamedTuple):
    """What the scan says of each image."""

    order: np.ndarray  # all rows, the worst first
    checks: np.ndarray  # (N, checks): the scores of the visual checks, or NaN
    has_visual_finding: np.ndarray  # whether one of those flags it
    other_findings: list[np.ndarray]  # the mask of each finding that is not visual
    groups: np.ndarray  # the representative of its group of copies, or -1


class Decisions(NamedTuple):
    """What the reviewer says of each image. A relabelled image is also a kept one."""

    kept: np.ndarray
    rejected: np.ndarray
    classes: np.ndarray  # a number for its class before the review
    new_classes: np.ndarray  # and after it


class Ranking(NamedTuple):
    order: np.ndarray  # the undecided rows, in the order to look at
    like_rejected: list[Resemblance]  # to all the visual rejections, and to the unflagged ones
    like_relabelled: list[Resemblance]  # for each change from one class to another


def rank(views: Views, prior: Prior, decisions: Decisions) -> Ranking:
    """Rank the undecided images. Without decisions to learn from, the order is the scan's.

    Nothing is learnt from rejecting a spare copy, or an image whose findings are not visual.
    """
    undecided = prior.order[~(decisions.kept | decisions.rejected)[prior.order]]
    has_other_finding = np.any([np.zeros_like(views.known), *prior.other_findings], axis=0)
    only_other_findings = has_other_finding & ~prior.has_visual_finding
    # Both lists start with the decisions that the scan least expected.
    kept = prior.order[(decisions.kept & views.known)[prior.order]]
    is_visual = _without_spare_copies(prior.groups, decisions.rejected) & ~only_other_findings
    rejected = prior.order[(is_visual & views.known)[prior.order]][::-1]
    if not len(kept) + len(rejected):
        return Ranking(undecided, [], [])

    places = _places(prior.order, ~only_other_findings, prior.has_visual_finding.sum())
    # An image that is flagged only as a copy, say, looks no worse than any other.
    visual_places = np.where(only_other_findings, np.median(places), places)
    inputs = _scan_inputs(prior, visual_places, ~only_other_findings)
    logits, likeness = _logits(views, inputs, kept, rejected, undecided)

    # Many rejections of flagged images would hide what a few that the scan missed have in common.
    missed = rejected[~prior.has_visual_finding[rejected]]
    like_rejected = []
    if len(missed) < len(rejected):
        like_rejected.append(resemblance(views, rejected, kept, undecided))
    if len(missed):
        like_rejected.append(resemblance(views, missed, kept, undecided))
        lift = SETTINGS.lift * len(rejected) / (len(rejected) + len(kept))
        logits += lift * (like_rejected[-1].scores - 1).clip(min=0)
    bound = sigmoid(logits) / SETTINGS.min_suspect_chance
    like_rejected = [each._replace(scores=each.scores.clip(max=bound)) for each in like_rejected]

    # An image comes as early as the likeliest of its faults asks.
    chances = _chances_of_other_findings(prior, decisions, places)
    like_relabelled = _like_relabelled(views, decisions, kept, undecided)
    for each in like_relabelled:
        chances[each.rows] = np.maximum(chances[each.rows], each.scores / 2 * (each.scores > 1))
    logits = np.maximum(logits, _logit(chances[undecided]))
    return Ranking(_varied(views, undecided, logits, likeness), like_rejected, like_relabelled)


def _without_spare_copies(groups: np.ndarray, rejected: np.ndarray) -> np.ndarray:
    """Return the rejected images but for spare copies. A wholly rejected group counts once."""
    is_in_group = groups >= 0
    survives = np.isin(groups, groups[is_in_group & ~rejected])
    return rejected & (~is_in_group | (~survives & (groups == np.arange(len(groups)))))


def _places(order: np.ndarray, counted: np.ndarray, n_flagged: int) -> np.ndarray:
    """Return log(flagged images / rank), which falls along the order and means alike in any set.

    Only the `counted` rows add to the rank. The constants keep a few flags from counting for much.
    """
    places = np.empty(len(order))
    places[order] = np.log((n_flagged + 5) / (np.cumsum(counted[order]) + 2))
    return places


def _scan_inputs(prior: Prior, places: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Return the columns 1, place, and how much higher each single check would place the image."""
    columns = [np.ones(len(places)), places]
    for scores in prior.checks.T:
        own = _places(np.argsort(-scores, kind="stable"), counted, prior.has_visual_finding.sum())
        columns.append(np.where(np.isnan(scores), 0, own - places))
    return np.column_stack(columns)


def _logits(
    views: Views, inputs: np.ndarray, kept: np.ndarray, rejected: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the logit that each of `rows` will be rejected.

    Also return weights on the views' columns, which grow as the reviewer goes by features alone.
    """
    good, bad = (sample(each, SETTINGS.max_examples) for each in (kept, rejected))
    training_rows = np.r_[good, bad]
    # Sampling the two sides at different rates shifts every logit by the same amount.
    offset = np.log((len(bad) + 1) / (len(rejected) + 1) * (len(kept) + 1) / (len(good) + 1))
    examples = Examples(
        np.hstack([inputs[training_rows], views.joined(training_rows)]),
        np.arange(len(training_rows)) >= len(good),
        offset,
        SETTINGS.error_rate,
    )
    n_checks = inputs.shape[1] - 2
    models = [SETTINGS.scan_alone.model(n_checks, views.by_column(0, 0))]
    for prior in (SETTINGS.scan_and_features, SETTINGS.features_alone):
        models += [prior.model(n_checks, views.by_column(*x), len(MIXTURES)) for x in MIXTURES]
    coefficients, shares = averaged(models, examples)
    features_alone = shares[-len(MIXTURES) :]

    (bias, slope), of_checks, of_features = np.split(coefficients, [2, 2 + n_checks])
    corrections = inputs[rows, 2:] @ of_checks + views.project(rows, of_features)
    least = SETTINGS.min_correction * (1 - features_alone.sum())
    corrections -= corrections.clip(-least, least)
    # However badly the scan does, its order is never reversed.
    logits = bias + max(slope, 0.01) * inputs[rows, 1] + corrections
    return logits, views.by_column(*features_alone @ MIXTURES)


def _like_relabelled(
    views: Views, decisions: Decisions, kept: np.ndarray, undecided: np.ndarray
) -> list[Resemblance]:
    """Set the images that went from one class to another against the rest of their old class."""
    old, new = decisions.classes, decisions.new_classes
    moved = kept[old[kept] != new[kept]]
    changes = Counter(zip(old[moved].tolist(), new[moved].tolist(), strict=True))
    found = []
    for (source, target), _ in changes.most_common(SETTINGS.max_relabellings):
        decided = kept[old[kept] == source]
        went = new[decided] == target
        rest = undecided[old[undecided] == source]
        odds = SETTINGS.odds_per_relabel ** min(went.sum() - 1, 10)
        found.append(resemblance(views, decided[went], decided[~went], rest, SUBJECT_ALONE, odds))
    return found


def _chances_of_other_findings(
    prior: Prior, decisions: Decisions, places: np.ndarray
) -> np.ndarray:
    """Return the chance that each image needs a change for a finding that is not visual.

    It is the scan's, and falls only as the reviewer keeps other images with that finding unchanged.
    """
    chances = np.zeros(len(places))
    expected = sigmoid(SETTINGS.scan_alone.bias + SETTINGS.scan_alone.slope * places)
    unchanged = decisions.kept & (decisions.classes == decisions.new_classes)
    for mask in prior.other_findings:
        decided = (mask & (decisions.kept | decisions.rejected)).sum()
        upheld = 1 - (mask & unchanged).sum() / (decided + SETTINGS.finding_pseudocount)
        chances[mask] = np.maximum(chances[mask], upheld * expected[mask])
    return chances


def _logit(chances: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(chances) - np.log1p(-chances)


def _varied(views: Views, rows: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sort the rows by their logits, but make the first ones differ from each other.

    An uncertain image pushes back those like it, since its decision will tell about them too.
    """
    order = np.argsort(-logits, kind="stable")
    candidates = order[: SETTINGS.n_candidates]
    vectors, values = views.joined(rows[candidates]), logits[candidates]
    penalties = SETTINGS.likeness_penalty * sigmoid(-values)
    first = []
    for _ in range(min(SETTINGS.n_varied, len(candidates))):
        first.append(values.argmax())
        values -= penalties[first[-1]] * (vectors @ (weights * vectors[first[-1]])).clip(min=0)
        values[first[-1]] = -np.inf
    return rows[np.r_[order[first], np.delete(order, first)]]
