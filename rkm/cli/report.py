"""`rkm report`: one page on what a saved model flags and has learnt."""

from pathlib import Path
from typing import Any

import click

from rkm.cli import options, origins, outputs, records
from rkm.cli.group import Command
from rkm.cli.inputs import hashes_of, tally
from rkm.cli.messages import argument
from rkm.cli.models import judge
from rkm.genrkm import report as page
from rkm.genrkm.generation import traversals


@click.command("report", cls=Command, example="rkm report model.safetensors photos -o report.html")
@options.model
@options.images
@options.output("report.html", "The page. It is one file and works offline.")
@options.cut
@options.contamination
@options.backbone
@options.bit_depth
@options.force
@options.device
@options.precision
def command(model: Path, images: Path, output: Path, force: bool, **settings: Any) -> None:
    """Show what is flagged in IMAGES, and what MODEL has learnt."""
    outputs.check_file(output, [model, images], records.REPORT, force)
    estimator, collection, scores = judge(model, images, **settings)
    target = outputs.Output(output, records.REPORT, images, hashes_of(collection), force)
    target.check(lambda path: origins.report_is_of(path, collection.images))
    cut = -estimator.offset_
    codes, shown = estimator.transform(collection.images), page.rows_to_show(scores, cut)
    cards = map(
        page.Card,
        [collection.names[row] for row in shown],
        scores[shown],
        estimator.explain(collection.images[shown], originals=collection.originals(shown)),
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
        traversals=[estimator.draw(path) for path in paths],
    )
    outputs.write_page(output, html)
    target.remember()
    click.echo(f"{tally(scores > cut, collection)} Wrote {argument(output)}.")
