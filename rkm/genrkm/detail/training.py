"""Training a detail network for a fitted model, afresh or onwards.

The images' weights enter three times: in the kernel PCA, in the batches, which draw each image in
proportion to its weight, and in the sampler, which is fitted to the codes of those that count.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rkm.genrkm import doubts
from rkm.genrkm.detail import progress_sheet
from rkm.genrkm.detail.codes import CodeSpace, thumbnails_of
from rkm.genrkm.detail.copies import CopyCheck, Measures
from rkm.genrkm.detail.flow import CODE_NOISE, Flow
from rkm.genrkm.detail.mirroring import MAX_IMAGES, is_symmetric
from rkm.genrkm.detail.plan import Budget, Plan, default_plan, widest_affordable
from rkm.genrkm.detail.settings import settings_for
from rkm.genrkm.detail.stored import Detail
from rkm.genrkm.generation import fit_sampler
from rkm.genrkm.models.base import Model
from rkm.genrkm.models.inference import draw, encode
from rkm.genrkm.trained import Trained
from rkm.io.checkpoint import Tensors
from rkm.io.pixels import distinct_rows, image_hashes, to_bytes
from rkm.numerics.neighbours import blocks
from rkm.numerics.robust import OUTLIER_WEIGHT
from rkm.scan.fitted_checks import FittedChecks
from rkm.training import job
from rkm.training.loop import Schedule, Trainer
from rkm.training.resuming import read_resume_file
from rkm.utils.errors import can_set, parameter, setting
from rkm.utils.progress import plural, say, showing
from rkm.utils.seeds import derive_seed

# The rate falls from this. A run of over STEADY_STEPS starts lower, by the root of their ratio.
LEARNING_RATE, STEADY_STEPS = 1.6e-3, 12_000
# The guide is an average of the weights over this first share of the training, in which an epoch
# counts as this power of its number. One copy would also have the random errors of its last steps.
GUIDE_SHARE, GUIDE_POWER = 0.1, 3
SHEETS = 10  # The samples so far are written this many times.
# The flow's scales are measured on this many images, or on fewer if they are large.
SCALE_IMAGES, SCALE_VALUES = 1000, 2**24
BLOCK = 1000  # Mirroring this many images at a time bounds the memory.
MEASURED_SAMPLES = 200  # This many samples are searched for copies at the end.
MANY_COPIES = 0.1  # A warning is given if this much more of them are copies than of real images.
TIMED_STEPS, TIMED_SECONDS = 4, 2.0  # A network is timed in so many steps at once, for so long.


@dataclass(frozen=True)
class DetailJob:
    """How to train a detail network, and where its working files go."""

    budget: Budget = field(default_factory=Budget)
    mirror: bool | None = None  # None mirrors the images if the set is symmetric.
    resume_file: Path | None = None
    sheet_file: Path | None = None  # for the samples so far


def with_detail(
    trained: Trained,
    images: Tensor,
    embeddings: np.ndarray | None,
    seed: int,
    settings: DetailJob,
    previous: Trained | None = None,
) -> Trained:
    """Return the model with a detail network, which goes on from that of `previous` if given.

    `embeddings` are the scan's. Without them, the model's own codes are the second view.
    """
    model, weights = trained.model, trained.weights
    seed = derive_seed(seed, "detail")
    # The images that will be learnt, in an order that is random and does not depend on theirs.
    rows = torch.from_numpy(distinct_rows(image_hashes(images)))
    rows = rows[weights[rows] > 2 * OUTLIER_WEIGHT]
    mirrors = bool(settings.mirror)
    if settings.mirror is None:
        mirrors = job.run_once(lambda: is_symmetric(images[rows[:MAX_IMAGES]]))
    space, codes = job.run_once(lambda: _fit_codes(trained, images, embeddings, len(rows), mirrors))
    check = job.run_once(lambda: CopyCheck.fit(images, rows))

    def new_flow(plan: Plan) -> Flow:
        _, height, side, colours = images.shape
        return Flow((height, side, colours), space, plan, seed).to(model.device)

    budget, start = settings.budget, None
    if previous and previous.detail:
        start = Detail.from_tensors(previous.detail, previous.model)
        budget = budget._replace(width=start.plan.width)
    plan = _plan(budget, images, codes, len(rows), new_flow, settings.resume_file)
    flow = new_flow(plan)
    flow.mirrors = mirrors
    say(_describe(plan, flow, budget))

    known = check
    if previous and start:
        earlier = job.run_once(lambda: _earlier_codes(start, previous, trained, images, embeddings))
        flow.continue_from(start.flow, codes[rows, 0], earlier[rows])
        known = check.with_earlier(start.check)
    else:
        some = rows[: min(SCALE_IMAGES, SCALE_VALUES // images[0].numel())]
        flow.measure_scales(images[some], codes[some, 0])

    counted = codes[trained.retained, 0]
    sampler = fit_sampler(counted.numpy(), noise=CODE_NOISE)

    def samples(count: int) -> Tensor:
        rng = np.random.default_rng(seed)
        drawn = torch.from_numpy(sampler.sample(count, rng))
        return to_bytes(draw(model, flow.draw, drawn, rng.integers(2**32, size=count)))

    def write_sheet() -> None:
        if settings.sheet_file:
            shown = samples(progress_sheet.SAMPLES)
            shown[known.flags(shown)] = 128
            progress_sheet.write_sheet(settings.sheet_file, shown.numpy())

    losses = train_flow(
        flow, images, codes, weights, seed, start, settings.resume_file, write_sheet
    )
    measures = check.measure(job.run_once(lambda: samples(MEASURED_SAMPLES)), images, rows)
    _warn_of_copies(measures)
    detail = Detail(flow, space, counted, known, losses, measures)
    return replace(trained, detail=detail.to_tensors())


def train_flow(
    flow: Flow,
    images: Tensor,
    codes: Tensor,
    weights: Tensor,
    seed: int,
    start: Detail | None = None,
    resume_file: Path | None = None,
    now_and_then: Callable[[], None] = lambda: None,
) -> list[float]:
    """Train the flow in place, and return each epoch's loss, after those of its `start`."""
    plan = Plan(*flow.plan.tolist())
    rate = LEARNING_RATE * min(1, math.sqrt(STEADY_STEPS / plan.steps))
    schedule = Schedule.of_steps(plan.steps, rate, plan.batch_size, seed)
    history = [{"loss": loss} for loss in start.losses] if start else []
    trainer = Trainer(flow, images, schedule, history, resume_file, weights, codes)
    guide_epoch = math.ceil(GUIDE_SHARE * schedule.epochs)

    def after_epoch() -> None:
        if trainer.epochs_done <= guide_epoch and not start:
            flow.move_guide(1 - (1 - 1 / trainer.epochs_done) ** (GUIDE_POWER + 1))
        if trainer.epochs_done * SHEETS % schedule.epochs < SHEETS:
            job.run_once(now_and_then)

    trainer.run_until(schedule.epochs, "detail", after_epoch)
    return [terms["loss"] for terms in trainer.history]


def views(model: Model, images: Tensor, embeddings: np.ndarray | None) -> tuple[Tensor, Tensor]:
    """Return the images' thumbnails, and the scan's embeddings or else the model's own codes."""
    thumbnails = thumbnails_of(images).flatten(1)
    if embeddings is None:
        return thumbnails, encode(model, images)
    return thumbnails, functional.normalize(torch.from_numpy(embeddings).float())


def _fit_codes(
    trained: Trained, images: Tensor, embeddings: np.ndarray | None, count: int, mirrors: bool
) -> tuple[CodeSpace, Tensor]:
    """Return the space, and the codes of each image and of its mirror image, (N, 2, components).

    Mirroring hardly moves the scan's embedding, so that is not computed again.
    """
    plain = views(trained.model, images, embeddings)
    _, height, width, colours = images.shape
    tuned = settings_for((height, width, colours))
    components = tuned.components_for(count)
    space = CodeSpace.fit(
        *plain, trained.weights, components, tuned.thumbnail_weight, embeddings is None
    )
    codes = space.encode(*plain)
    if not mirrors:
        return space, torch.stack([codes, codes], 1)
    mirrored = []
    for rows in blocks(len(images), BLOCK):
        given = None if embeddings is None else embeddings[rows]
        mirrored.append(space.encode(*views(trained.model, images[rows].flip(2), given)))
    return space, torch.stack([codes, torch.cat(mirrored)], 1)


def _earlier_codes(
    start: Detail,
    previous: Trained,
    trained: Trained,
    images: Tensor,
    embeddings: np.ndarray | None,
) -> Tensor:
    """Return the codes that the earlier detail network would have been given for these images."""
    if previous.scan is None:
        return start.space.encode(*views(previous.model, images, None))
    if trained.scan and _backbone_of(previous.scan) == _backbone_of(trained.scan):
        return start.space.encode(*views(previous.model, images, embeddings))
    return start.space.infer(thumbnails_of(images).flatten(1))


def _backbone_of(scan: Tensors) -> str:
    return FittedChecks.from_tensors(scan).digest


def _plan(
    budget: Budget,
    images: Tensor,
    codes: Tensor,
    count: int,
    new_flow: Callable[[Plan], Flow],
    resume_file: Path | None,
) -> Plan:
    """Return the default plan, that of an interrupted run, or one that fills the minutes."""
    if not budget.minutes:
        return default_plan(budget, images.shape[1] * images.shape[2], count)
    stored = resume_file and job.run_once(lambda: read_resume_file(resume_file))
    if stored:
        return Plan(*stored[0]["model"]["plan"].tolist())
    seconds = 60 * budget.minutes

    def steps_for(width: int, batch_size: int) -> float:
        schedule = replace(
            Schedule.of_steps(10**8, LEARNING_RATE, batch_size, 0), steps=TIMED_STEPS
        )
        flow = new_flow(Plan(width, batch_size, TIMED_STEPS))
        trainer = Trainer(flow, images[:100], schedule, [], None, None, codes[:100])
        trainer.run_until(1, "")  # The first steps set the libraries up.
        started, elapsed = time.perf_counter(), 0.0
        while elapsed < min(TIMED_SECONDS, seconds / 100):
            trainer.run_until(trainer.epochs_done + 1, "")
            elapsed = job.run_once(lambda: time.perf_counter() - started)
        return seconds / elapsed * TIMED_STEPS * (trainer.epochs_done - 1)

    with showing(False):
        return widest_affordable(budget, steps_for)


def _describe(plan: Plan, flow: Flow, budget: Budget) -> str:
    weights = sum(parameter.numel() for parameter in flow.network.parameters())
    text = (
        f"The detail network has {weights / 1e6:.1f} million weights, and takes "
        f"{plural(plan.steps, 'step')} of {plural(plan.batch_size, 'image')}"
        f"{', half of them mirrored' if flow.mirrors else ''}."
    )
    if not budget.minutes:
        return text
    same = " ".join(setting(*given) for given in plan.as_parameters().items())
    return f"{text} To repeat this run, give in place of the minutes: {same}"


def _warn_of_copies(measures: Measures) -> None:
    share = measures["samples"]["by_pixels"]
    if share > measures["held_out"]["by_pixels"] + MANY_COPIES:
        less = f"fewer {parameter('minutes')}" if can_set("minutes") else "fewer steps"
        doubts.warn(
            f"The detail network has learnt images by heart: {share:.0%} of its samples copy one. "
            "Those are never handed out, but whoever has the model's file can draw them. "
            f"Give it more images, or {less}."
        )
