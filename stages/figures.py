"""Draw the run's latent map, samples, denoising rows and traversals."""

import shutil
from pathlib import Path

from rkm.genrkm.figures import by_axis, code_maps, comparison, image_panels, in_rows, save_figure
from rkm.utils.atomic import atomic_path
from stages.support import files
from stages.support.excerpt import Excerpt
from stages.support.runner import run
from stages.support.schema import Params
from stages.support.truth import true_mask


def main(params: Params) -> None:
    name = params.dataset
    excerpt = Excerpt.of_workspace(name, true_mask(params))
    excerpt.save(files.EXCERPT)
    samples, denoised = excerpt.by_label("samples"), excerpt.by_label("denoised")
    figures = {
        "latent": code_maps(
            f"Codes of the training images of {name}", excerpt.by_label("codes"), excerpt["mask"]
        ),
        "samples": image_panels(
            "Random samples", {name: {label: in_rows(x, 12) for label, x in samples.items()}}
        ),
        "denoising": image_panels("Denoising of test images", {name: excerpt.denoising_rows()}),
        "traversals": image_panels(
            f"Traversals along each latent axis on {name}",
            {label: by_axis(paths) for label, paths in excerpt.by_label("traversals").items()},
            across=2,
        ),
    }
    for stem, figure in figures.items():
        save_figure(figure, files.FIGURES / f"{stem}.png")
    overview = Path("metrics/samples.png")
    if name == "folder":  # the overview is kept in Git, so it shows none of a user's own images
        with atomic_path(overview) as scratch:
            shutil.copyfile(files.FIGURES / "samples.png", scratch)
    else:
        save_figure(comparison(samples, denoised, excerpt["clean"], excerpt["noisy"]), overview)


if __name__ == "__main__":
    run(main)
