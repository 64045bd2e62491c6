"""The pretrained networks in whose features generated samples are compared with real images."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rkm.experiments.datasets.fetching import NotDownloaded, download
from rkm.io.pixels import to_float
from rkm.scan import backbone
from rkm.utils.cache import written_once
from rkm.utils.devices import full_float32
from rkm.utils.errors import RKMError
from rkm.utils.progress import progress

# Each is pinned to a commit, so that distances stay comparable. DINOv2 is the scan's own.
RESNET18 = "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf"
DINOV2 = backbone.DEFAULT
# The file's name holds the first eight digits.
INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
BATCH_SIZE = 50


def _inception() -> nn.Module:
    """Load pytorch-fid's network, which resizes and scales its input itself."""
    from pytorch_fid import inception

    url = inception.FID_WEIGHTS_URL
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    remedy = f"Fetch {url} and save it as {path}, or use the resnet18 features, which give no FID."
    # The file is a pickle, which pytorch-fid would run unchecked.
    if not path.exists():
        try:
            written_once(path, _is_inception, partial(download, [url], is_intact=_is_inception))
        except NotDownloaded as error:
            raise RKMError(
                f"The Inception weights for FID could not be downloaded from {error}. {remedy}"
            ) from error
    elif not _is_inception(path):
        raise RKMError(
            f"The Inception weights for FID are damaged, or are another file: their SHA-256 is "
            f"not {INCEPTION_SHA256}. {remedy}"
        )
    return nn.Sequential(inception.InceptionV3(), _Item(0), nn.Flatten())


def _is_inception(path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == INCEPTION_SHA256


def _resnet18() -> nn.Module:
    import timm
    from huggingface_hub import hf_hub_download
    from torchvision.transforms import Normalize, Resize

    name, _, revision = RESNET18.partition("@")
    try:
        weights = hf_hub_download(name, "model.safetensors", revision=revision)
    except Exception as error:  # It may be the network's, the HTTP client's, the Hub's or a disk's.
        raise _not_downloaded(RESNET18, error) from error
    network = timm.create_model(
        name.removeprefix("timm/"),
        pretrained=True,
        pretrained_cfg_overlay={"file": weights},
        num_classes=0,
    )
    normalize = Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    return nn.Sequential(Resize((64, 64)), normalize, network)


def _dinov2() -> nn.Module:
    """Load DINOv2, to give the class token of an image at the 224×224 pixels it was trained on."""
    from torchvision.transforms import Normalize
    from transformers import AutoModel, image_utils

    try:
        folder = backbone.fetched(DINOV2, download=True)
    except backbone.NoBackbone as error:
        raise _not_downloaded(DINOV2, error.__cause__ or error) from error
    return nn.Sequential(
        _PillowBicubic(224),
        Normalize(image_utils.IMAGENET_DEFAULT_MEAN, image_utils.IMAGENET_DEFAULT_STD),
        AutoModel.from_pretrained(folder),
        _Item("pooler_output"),
    )


def _not_downloaded(pinned: str, error: BaseException) -> RKMError:
    from huggingface_hub import constants

    name, _, revision = pinned.partition("@")
    return RKMError(
        f"The weights of {name} could not be downloaded from huggingface.co "
        f"({type(error).__name__}). Run `hf download {name} --revision {revision}` on a connected "
        f"machine and copy its Hugging Face cache to {constants.HF_HUB_CACHE}."
    )


class _PillowBicubic(nn.Module):
    """Resizes as Pillow does: across and then down, rounding after each. DINOv2 notices that."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, batch: Tensor) -> Tensor:
        for size in ((batch.shape[2], self.side), (self.side, self.side)):
            batch = nn.functional.interpolate(batch, size, mode="bicubic", antialias=True)
            batch = (batch.clamp(0, 1) * 255).round() / 255
        return batch


class _Item(nn.Module):
    """Picks one of a network's several outputs."""

    def __init__(self, key: int | str) -> None:
        super().__init__()
        self.key = key

    def forward(self, outputs: Any) -> Tensor:
        return outputs[self.key]


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "inception": _inception,
    "resnet18": _resnet18,
    "dinov2": _dinov2,
}


class FeatureNetwork:
    """One of `NETWORKS` on a device. Its weights are downloaded on first use."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device
        # In training mode, batch norm would make an image's features depend on its batch.
        self.network = NETWORKS[name]().eval().to(device)

    @property
    def distance_name(self) -> str:
        """The metric's key. Only the Fréchet distance in Inception's features is FID."""
        return "fid" if self.name == "inception" else f"fd_{self.name}"

    @property
    def kernel_distance_name(self) -> str:
        return "kid" if self.name == "inception" else f"kid_{self.name}"

    @torch.no_grad()
    @full_float32()
    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Return one row of features for each uint8 (H, W, C) image, grey or RGB."""
        rows = []
        chunks = torch.from_numpy(images).split(BATCH_SIZE)
        for chunk in progress(self.name, len(chunks), "batch", iterable=chunks):
            batch = to_float(chunk.to(self.device).expand(-1, -1, -1, 3).contiguous())
            rows.append(self.network(batch).cpu())
        return torch.cat(rows).numpy()
