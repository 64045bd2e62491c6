"""The commands that use a saved model, on top of the estimator."""

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from rkm.cli import outputs
from rkm.cli.messages import argument, read, tally
from rkm.estimators.robust_gen_rkm import RobustGenRKM
from rkm.generation.latent import traversals
from rkm.images.files import plural
from rkm.images.pixels import chunk_size
from rkm.runtime.devices import resolve_device
from rkm.runtime.errors import RKMError
from rkm.runtime.progress import progress


def outliers(model: Path, images: Path, output: Path, device: str) -> None:
    outputs.check_file(output, [model, images])
    estimator = _load(model, device)
    collection = read(images, shape=estimator.image_shape_)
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
    click.echo(f"{tally(flagged, collection)} Wrote {argument(output)}.")


def report(model: Path, images: Path, output: Path, device: str) -> None:
    from rkm import report as page

    outputs.check_file(output, [model, images])
    estimator = _load(model, device)
    collection = read(images, shape=estimator.image_shape_)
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
    paths = traversals(estimator.codes_[~estimator.outlier_mask_], *page.TRAVERSALS)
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
    click.echo(f"{tally(scores > cut, collection)} Wrote {argument(output)}.")


def generate(model: Path, count: int, output: Path, seed: int, device: str) -> None:
    outputs.check_folder(output)
    estimator = _load(model, device)
    paths = [output / f"sample_{index:0{len(str(count - 1))}}.png" for index in range(count)]
    outputs.check_new(paths)
    rng = np.random.RandomState(seed)
    _write_in_chunks(paths, lambda rows: estimator.sample(len(paths[rows]), rng), estimator)
    click.echo(f"Wrote {plural(count, 'image')} to {argument(output)}.")


def denoise(model: Path, images: Path, output: Path, device: str) -> None:
    outputs.check_folder(output, images)
    estimator = _load(model, device)
    collection = read(images, shape=estimator.image_shape_)
    paths = outputs.image_paths(output, collection.names)
    outputs.check_new(paths)
    _write_in_chunks(paths, lambda rows: estimator.denoise(collection.images[rows]), estimator)
    click.echo(f"Wrote {collection.describe()} to {argument(output)}.")


def _write_in_chunks(
    paths: list[Path], draw: Callable[[slice], np.ndarray], estimator: RobustGenRKM
) -> None:
    size = 4 * chunk_size(*estimator.image_shape_[:2])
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
    if (colours := estimator.image_shape_[2]) not in (1, 3):
        raise RKMError(f"{path} has {colours} channels, neither grey nor RGB. Use it from Python.")
    return estimator
