"""What a model and the pixels say about each image."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from rkm.detection.image_statistics import Meaning, Measures, Template, appearance, misfit
from rkm.detection.scorers import Evidence
from rkm.images.pixels import to_float
from rkm.models.base import Model
from rkm.models.inference import in_chunks
from rkm.models.losses import squared_errors

THUMBNAIL = 14  # at most, along each side


def measure_appearance(model: Model, images: Tensor, template: Template) -> Tensor:
    """The appearance measures. The model only lends its device, so these never change."""
    device = _measuring_device(model)
    template = Template(**{name: part.to(device) for name, part in template.parts().items()})

    def measure(chunk: Tensor) -> Tensor:
        return _columns(appearance(_pixels(model, chunk), template))

    return in_chunks(model, measure, images, "look")


def gather_evidence(model: Model, images: Tensor, statistics: Tensor) -> Evidence:
    size = min(THUMBNAIL, images.shape[1]), min(THUMBNAIL, images.shape[2])

    def measure(chunk: Tensor) -> Tensor:
        codes, batch = model.encode(to_float(chunk)), _pixels(model, chunk)
        reconstruction = model.decode(codes).to(batch.device)
        parts = [
            codes.to(batch.device),
            squared_errors(batch, reconstruction)[:, None],
            _columns(misfit(batch, reconstruction)),
            adaptive_avg_pool2d(batch, size).flatten(1),
        ]
        return torch.cat(parts, 1)

    table = in_chunks(model, measure, images, "score")
    count, pixels = model.architecture.n_components, images.shape[3] * size[0] * size[1]
    codes, errors, misfits, thumbnails = table.tensor_split([count, count + 1, -pixels], 1)
    narrow = (part.double().numpy() for part in (codes, errors[:, 0], statistics, misfits))
    return Evidence._make([*narrow, thumbnails.numpy()])


def meanings(template: Template) -> list[Meaning]:
    """Of each appearance and misfit measure, in order."""
    batch = template.median[None]
    return [meaning for meaning, _ in appearance(batch, template) + misfit(batch, batch)]


def _measuring_device(model: Model) -> torch.device:
    """MPS lacks pooling to a size that does not divide the image's."""
    return model.device if model.device.type == "cuda" else torch.device("cpu")


def _pixels(model: Model, chunk: Tensor) -> Tensor:
    return to_float(chunk.to(_measuring_device(model))).contiguous()


def _columns(measures: Measures) -> Tensor:
    return torch.stack([values for _, values in measures], 1)
