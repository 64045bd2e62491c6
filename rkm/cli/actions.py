"""What each command does, on top of the estimator."""

import shlex
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from rkm.cli import outputs
from rkm.data.files import Collection, plural, read_images
from rkm.devices import resolve_device
from rkm.errors import RKMError
from rkm.estimator import RobustGenRKM
from rkm.latent import traversals
from rkm.pixels import chunk_size, distinct_rows
from rkm.progress import progress


def fit(
    images: Path,
    output: Path,
    size: int | None,
    epochs: int | None,
    contamination: float | None,
    seed: int,
    device: str,
) -> None:
    resolve_device(device)
    outputs.check_file(output, [images])
    collection = _read(images, side=size)
    estimator = RobustGenRKM(
        contamination="auto" if contamination is None else contamination,
        epochs=epochs,
        device=device,
        verbose=True,
        random_state=seed,
    ).fit(collection.images)
    with outputs.writing(output):
        estimator.save(output)
    click.echo(f"Trained on {collection.describe()}.")
    if copies := len(collection.images) - len(distinct_rows(collection.images)):
        click.echo(f"Exact copies of another image: {copies:,}. The generator favours them.")
    click.echo(_tally(estimator.outlier_mask_, collection))
    model, source = _argument(output), _argument(images)
    click.echo(
        f"Saved {model}. Next:\n"
        f"  rkm report {model} {source} -o report.html\n"
        f"  rkm outliers {model} {source} -o outliers.csv\n"
        f"  rkm generate {model} -n 64 -o samples\n"
        f"  rkm denoise {model} {source} -o denoised"
    )


def outliers(model: Path, images: Path, output: Path, device: str) -> None:
    outputs.check_file(output, [model, images])
    estimator = _load(model, device)
    collection = _read(images, estimator)
    scores = -estimator.score_samples(collection.images)
    flagged = scores > -estimator.offset_
    worst = np.argsort(-scores, kind="stable")
    reasons = estimator.explain(collection.images[worst[: flagged.sum()]]) if flagged.any() else []
    reasons += [""] * (len(worst) - len(reasons))
    rows: list[outputs.Row] = [
        (name, None, True, f"unreadable: {cause}") for name, cause in collection.unreadable.items()
    ]
    rows += [
        (collection.names[i], round(float(scores[i]), 3), bool(flagged[i]), reason)
        for i, reason in zip(worst, reasons, strict=True)
    ]
    outputs.write_table(output, rows)
    click.echo(f"{_tally(flagged, collection)} Wrote {_argument(output)}.")


def report(model: Path, images: Path, output: Path, device: str) -> None:
    from rkm import report as page

    outputs.check_file(output, [model, images])
    estimator = _load(model, device)
    collection = _read(images, estimator)
    scores, cut = -estimator.score_samples(collection.images), -estimator.offset_
    codes, shown = estimator.transform(collection.images), page.rows_to_show(scores, cut)
    cards = map(
        page.Card,
        [collection.names[row] for row in shown],
        scores[shown],
        estimator.explain(collection.images[shown]),
        collection.images[shown] / 255,
        estimator.inverse_transform(codes[shown]),
    )
    paths = traversals(estimator._trained.retained_codes.numpy(), *page.TRAVERSALS)
    html = page.render(
        title=images.resolve().name,
        notes=[f"Read {collection.describe()}.", *collection.notes],
        unreadable=collection.unreadable,
        scores=scores,
        cut=cut,
        codes=codes,
        cards=list(cards),
        samples=estimator.sample(page.SAMPLES, random_state=0),
        traversals=[estimator.inverse_transform(path) for path in paths],
    )
    outputs.write_page(output, html)
    click.echo(f"{_tally(scores > cut, collection)} Wrote {_argument(output)}.")


def generate(model: Path, count: int, output: Path, seed: int, device: str) -> None:
    outputs.check_folder(output)
    estimator = _load(model, device)
    paths = [output / f"sample_{index:0{len(str(count - 1))}}.png" for index in range(count)]
    outputs.check_new(paths)
    rng = np.random.RandomState(seed)
    _write_in_chunks(paths, lambda rows: estimator.sample(len(paths[rows]), rng), estimator)
    click.echo(f"Wrote {plural(count, 'image')} to {_argument(output)}.")


def denoise(model: Path, images: Path, output: Path, device: str) -> None:
    outputs.check_folder(output, images)
    estimator = _load(model, device)
    collection = _read(images, estimator)
    paths = outputs.image_paths(output, collection.names)
    outputs.check_new(paths)
    _write_in_chunks(paths, lambda rows: estimator.denoise(collection.images[rows]), estimator)
    click.echo(f"Wrote {collection.describe()} to {_argument(output)}.")


def _write_in_chunks(
    paths: list[Path], draw: Callable[[slice], np.ndarray], estimator: RobustGenRKM
) -> None:
    size = 4 * chunk_size(*estimator._image_shape[:2])
    estimator.set_params(verbose=False)
    with progress("write", len(paths), "image", delay=1) as bar:
        for start in range(0, len(paths), size):
            rows = slice(start, start + size)
            for path, image in zip(paths[rows], draw(rows), strict=True):
                outputs.write_image(path, image)
                bar.update()


def _load(path: Path, device: str) -> RobustGenRKM:
    resolve_device(device)
    estimator = RobustGenRKM.load(path).set_params(device=device, verbose=True)
    if (colours := estimator._image_shape[2]) not in (1, 3):
        raise RKMError(f"{path} has {colours} channels, neither grey nor RGB. Use it from Python.")
    return estimator


def _read(path: Path, estimator: RobustGenRKM | None = None, side: int | None = None) -> Collection:
    collection = read_images(path, side, estimator._image_shape if estimator else None)
    for warning in collection.warnings():
        click.echo(f"Warning: {warning}", err=True)
    return collection


def _tally(flagged: np.ndarray, collection: Collection) -> str:
    tally = f"Flagged {flagged.sum():,} of {plural(len(flagged), 'image')} ({flagged.mean():.1%})"
    if collection.unreadable:
        tally += f", besides {plural(len(collection.unreadable), 'unreadable file')}"
    return f"{tally}."


def _argument(path: Path) -> str:
    """The path as one word that is safe to paste into a shell."""
    text = click.format_filename(path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)
