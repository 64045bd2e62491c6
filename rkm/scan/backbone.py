"""The frozen network that gives the scan its features: any of transformers' image encoders."""

import hashlib
import inspect
import json
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rkm.utils.errors import RKMError, parameter
from rkm.utils.memory import Shrinking
from rkm.utils.precision import MIXED, QUANTISED, precision_on, wants_quantised, working_in
from rkm.utils.progress import announce

if TYPE_CHECKING:
    from rkm.scan.quantised import QuantisedDinov2

DEFAULT = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
DEFAULT_DIGEST = "2494a433d1775b57b396491fe4c390c2"  # of its files, wherever they lie
FILES = ("config.json", "preprocessor_config.json", "*.safetensors", "*.index.json")
SIDE = 224  # At 112 pixels it is four times as fast, and far worse at telling contents apart.
# A network is given its pixels normalised like this, unless its preprocessor says otherwise.
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


class NoBackbone(RKMError):
    """The network is not on this machine, and could not be downloaded."""


class _EarlyExit(Exception):
    """A hook raises this to end a forward pass at the middle block."""


class Pooled(NamedTuple):
    """The features of some images, with a row for each."""

    early: np.ndarray  # the mean over all places after the middle block, which describes texture
    final: np.ndarray  # the embedding
    blocks: np.ndarray  # such means after each block that ran but the last, side by side


class Backbone:
    """An image encoder that threads may share.

    `name` is a folder, or `owner/model[@revision]` on the Hugging Face Hub, or None for `DEFAULT`.
    The weights are loaded on first use, so a scan of cached files does not wait for them. The
    network keeps the precision that `rkm.utils.precision.preferring` asked for when it was made.
    On a CPU, "auto" runs the default network in int8, unless `quantised` says otherwise. No other
    network has been tried in it, and larger ones have activations that would not fit in 8 bits.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] | None,
        device: torch.device,
        download: bool = True,
        quantised: bool | None = None,
    ) -> None:
        name = os.fspath(name or DEFAULT)
        if name == DEFAULT.partition("@")[0]:
            name = DEFAULT
        if Path(name).is_dir():
            self.folder = Path(name).resolve()
            self.name = str(self.folder)
        else:
            self.folder = fetched(name, download)
            self.name = f"{name.partition('@')[0]}@{self.folder.name}"  # The folder is the commit.
        if not _is_complete(self.folder):
            raise RKMError(
                f"{name} lacks config.json or its .safetensors weights. Give a network as "
                "transformers' `save_pretrained` writes it."
            )
        self.digest = _digest_of(self.folder)
        self.device = device
        if quantised is None:
            quantised = wants_quantised(device)
        self.patch_precision = precision_on(device)  # `patches` is never quantised.
        self.precision = QUANTISED if quantised and self.is_default else self.patch_precision
        self._loading = threading.Lock()
        self._pass = threading.local()  # what the hooks keep of this thread's forward pass
        # A GPU takes one batch at a time, so that no thread runs out of memory because of another.
        self._turn = nullcontext() if device.type == "cpu" else threading.Lock()
        self._batch_size = Shrinking(sys.maxsize)

    @property
    def is_default(self) -> bool:
        return self.digest == DEFAULT_DIGEST

    def __call__(self, images: np.ndarray, whole: bool = True) -> Pooled:
        """Return the features of uint8 images of shape (N, SIDE, SIDE, 3).

        Unless `whole` is set, the pass ends at the middle block, and the final features are empty.
        """
        if self.precision == QUANTISED:
            return self._quantised_features(images, whole)

        def features(network: nn.Module, batch: Tensor) -> list[Tensor]:
            self._pass.whole, self._pass.means = whole, []
            final = torch.empty(len(batch), 0)
            with suppress(_EarlyExit):
                final = self._final_features(network, batch)
            return [self._pass.means[self._middle], final, torch.cat(self._pass.means, 1)]

        return Pooled(*self._apply(features, images))

    def patches(self, images: np.ndarray) -> np.ndarray:
        """Return the last block's output for square uint8 images, as (N, places, channels).

        It is taken before the final normalisation, which hides faults.
        """

        def features(network: nn.Module, batch: Tensor) -> list[Tensor]:
            self._pass.whole, self._pass.means = True, []
            # Some networks take another size than their own only if they are told to.
            if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
                network(pixel_values=batch, interpolate_pos_encoding=True)
            else:
                network(pixel_values=batch)
            tokens = _tokens(self._pass.last)
            n_places = math.isqrt(tokens.shape[1]) ** 2  # Any class tokens come before these.
            return [tokens[:, -n_places:]]

        return self._apply(features, images)[0]

    def _quantised_features(self, images: np.ndarray, whole: bool) -> Pooled:
        with self._loading:
            network = self._quantised
        mean, deviation = (np.array(each, np.float32)[:, None, None] for each in IMAGENET.values())
        pixels = np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32) / 255
        outputs = [network(image, whole) for image in (pixels - mean) / deviation]
        means, final = map(np.array, zip(*outputs, strict=True))
        return Pooled(means[:, network.middle], final, means.reshape(len(images), -1))

    @cached_property
    def _quantised(self) -> "QuantisedDinov2":
        from rkm.scan.quantised import QuantisedDinov2  # It takes a second to import.

        return QuantisedDinov2(self.folder, SIDE)

    @torch.inference_mode()
    def _apply(
        self, features: Callable[[nn.Module, Tensor], list[Tensor]], images: np.ndarray
    ) -> list[np.ndarray]:
        """Call `features` on the normalised images, in as many parts as the memory requires."""

        def run_part(rows: slice) -> list[np.ndarray]:
            batch = torch.from_numpy(images[rows]).to(self.device).permute(0, 3, 1, 2) / 255
            with working_in(self.patch_precision, self.device):
                return [x.cpu().numpy() for x in features(network, (batch - mean) / deviation)]

        with self._loading:
            network, mean, deviation = self._loaded
        with self._turn:
            parts = [outputs for _, outputs in self._batch_size.parts(run_part, len(images))]
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    @cached_property
    def _loaded(self) -> tuple[nn.Module, Tensor, Tensor]:
        """The network with its hooks, and the mean and deviation that normalise its pixels."""
        from transformers import AutoModel

        try:
            with _transformers_silenced():
                with torch.random.fork_rng([]):
                    network = AutoModel.from_pretrained(
                        self.folder, dtype=torch.float32, trust_remote_code=False
                    )
                network = getattr(network, "vision_model", network).eval()
                names = " ".join(name for name, _ in network.named_parameters())
                self._has_class_token = "cls_token" in names or "class_embedding" in names
                self._final_features(network, torch.zeros(1, 3, SIDE, SIDE))
            blocks = next(each for each in network.modules() if isinstance(each, nn.ModuleList))
        except Exception as error:  # Each architecture fails in its own way.
            cause = str(error).partition("\n")[0]
            raise RKMError(
                f"{self.name} does not load as an encoder of {SIDE}-pixel images ({cause}). "
                f"Fetch it again, or name another {parameter('backbone')}."
            ) from error
        self._middle = max(1, len(blocks) // 2) - 1
        for block in blocks[: max(1, len(blocks) - 1)]:
            block.register_forward_hook(self._keep_mean)
        blocks[-1].register_forward_hook(self._keep_last)
        if self.patch_precision == MIXED:
            for layer in network.modules():
                if isinstance(layer, nn.Linear):
                    layer.bfloat16()  # Autocast would convert its weights again at every pass.
        preprocessor = self.folder / "preprocessor_config.json"
        config = IMAGENET | (json.loads(preprocessor.read_bytes()) if preprocessor.exists() else {})
        mean, deviation = (torch.tensor(config[key], device=self.device) for key in IMAGENET)
        return network.to(self.device), mean.view(-1, 1, 1), deviation.view(-1, 1, 1)

    def _final_features(self, network: nn.Module, batch: Tensor) -> Tensor:
        tokens = _tokens(network(pixel_values=batch).last_hidden_state)
        return tokens[:, 0] if self._has_class_token else tokens.mean(1)

    def _keep_mean(self, block: nn.Module, inputs: Any, output: Any) -> None:
        tokens = _tokens(output[0] if isinstance(output, tuple) else output)
        self._pass.means.append(tokens[:, int(self._has_class_token) :].mean(1))
        if not self._pass.whole and len(self._pass.means) > self._middle:
            raise _EarlyExit

    def _keep_last(self, block: nn.Module, inputs: Any, output: Any) -> None:
        self._pass.last = output[0] if isinstance(output, tuple) else output


def fetched(name: str, download: bool) -> Path:
    """Return the folder of `owner/model[@revision]`, and download it first if that is needed."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    model, _, revision = name.partition("@")
    snapshot = partial(snapshot_download, model, revision=revision or None, allow_patterns=[*FILES])
    try:
        # Without `local_files_only`, the client may ask the Hub about a cached model too. It sets
        # no timeout, so on a network that does not answer it would wait without end.
        with suppress(OSError):
            folder = Path(snapshot(local_files_only=True))
            if _is_complete(folder):
                return folder
        if not download:
            raise FileNotFoundError(model)
        size = " (88 MB, Apache-2.0)" if name == DEFAULT else ""
        announce(f"Downloading {model}{size} from huggingface.co, once.")
        return Path(snapshot())
    except HFValidationError as error:
        raise NoBackbone(
            f"The backbone {name} is neither a folder nor a name like owner/model. Check it."
        ) from error
    except Exception as error:  # The network, the HTTP client, the Hub or the disk may fail.
        pin = f" --revision {revision}" if revision else ""
        raise NoBackbone(
            f"Could not download {model} ({type(error).__name__}): on a connected machine run "
            f"`hf download {model}{pin} --local-dir DIR`, and give DIR as {parameter('backbone')}."
        ) from error


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def _digest_of(folder: Path) -> str:
    """Return a hash of a network's files, which identifies it wherever it lies."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in FILES for path in folder.glob(pattern)):
        status = path.stat()
        digest.update(_file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return digest.hexdigest()[:32]


@lru_cache(maxsize=16)
def _file_digest(path: Path, *version: int) -> bytes:
    """Return a file's hash, which is only computed again for another `version`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@contextmanager
def _transformers_silenced() -> Iterator[None]:
    """Hide the warnings and progress bars of transformers within the block."""
    from transformers import logging

    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


def _tokens(hidden: Tensor) -> Tensor:
    """Return a transformer's tokens or a convolution's map as float32 (N, places, channels)."""
    return (hidden if hidden.ndim == 3 else hidden.flatten(2).transpose(1, 2)).float()
