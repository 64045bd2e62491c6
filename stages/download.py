"""Store the data set's training and test images."""

from rkm.data.files import read_images
from rkm.data.sources import SOURCES, hold_out
from rkm.errors import RKMError
from stages.support import files
from stages.support.runner import run
from stages.support.schema import Params


def main(params: Params) -> None:
    if params.dataset == "folder":
        collection = read_images(params.data.path, params.data.size)
        print(f"Read {collection.describe()}.", *collection.warnings(), sep="\n")
        split = hold_out(collection.images)
    else:
        split = SOURCES[params.dataset]()
    sizes = {"train": params.data.train_size, "test": params.data.test_size}
    for part, images in split._asdict().items():
        if (sizes[part] or 0) > len(images):
            raise RKMError(
                f"data.{part}_size={sizes[part]} is more than {params.dataset} has. "
                f"Set it to {len(images)} or less."
            )
    for part, images in split._asdict().items():
        files.write_array(files.raw_images(params.dataset, part), images[: sizes[part]])


if __name__ == "__main__":
    run(main)
