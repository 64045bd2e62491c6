"""The frozen network through which the scan sees images: any of transformers' image encoders."""

import hashlib
import inspect
import json
import math
import os
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rkm.utils.errors import RKMError, parameter
from rkm.utils.memory import Shrinking
from rkm.utils.precision import MIXED, precision_on, working_in
from rkm.utils.progress import announce

DEFAULT = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
PATIENCE = 20  # seconds, for a first answer from the Hub
FILES = ("config.json", "preprocessor_config.json", "*.safetensors", "*.index.json")


class NoBackbone(RKMError):
    """The network is not on this machine, and could not be downloaded."""


def is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def fetched(name: str, download: bool) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, snapshot_download
    from huggingface_hub.errors import HFValidationError

    model, _, revision = name.partition("@")
    wanted: dict[str, Any] = {"revision": revision or None, "allow_patterns": list(FILES)}
    try:
        with suppress(OSError):
            if is_whole(folder := Path(snapshot_download(model, local_files_only=True, **wanted))):
                return folder
        if not download:
            raise FileNotFoundError(model)
        # Offline, this fails at once. A download would first retry for half a minute, loudly.
        address = hf_hub_url(model, "config.json", revision=revision or None)
        get_hf_file_metadata(address, timeout=PATIENCE)
        size = " (88 MB, Apache-2.0)" if name == DEFAULT else ""
        announce(f"Downloading {model}{size} from huggingface.co, once.")
        return Path(snapshot_download(model, **wanted))
    except HFValidationError as error:
        raise NoBackbone(
            f"The backbone {name} is neither a folder nor a name like owner/model. Check it."
        ) from error
    except Exception as error:  # of the network, the HTTP client, the Hub or the disk
        pin = f" --revision {revision}" if revision else ""
        raise NoBackbone(
            f"Could not download {model} ({type(error).__name__}): on a connected machine run "
            f"`hf download {model}{pin} --local-dir DIR`, and give DIR as {parameter('backbone')}."
        ) from error


SIDE = 224  # at 112 it is four times as fast, and far worse at telling subjects apart
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


class _Enough(Exception):
    """Ends a pass at the early block."""


class Backbone:
    """`name` is a folder, or `owner/model` on the Hugging Face Hub, with `@revision` or without.

    The weights are loaded on first use, so a scan of cached files does not wait for them. It
    keeps the precision that is preferred when it is made.
    """

    def __init__(
        self, name: str | os.PathLike[str] | None, device: torch.device, download: bool = True
    ) -> None:
        name = os.fspath(name or DEFAULT)
        if name == DEFAULT.partition("@")[0]:
            name = DEFAULT
        self.device, local = device, Path(name).is_dir()
        self.folder = Path(name).resolve() if local else fetched(name, download)
        self.name = str(self.folder) if local else f"{name.partition('@')[0]}@{self.folder.name}"
        if not is_whole(self.folder):
            raise RKMError(
                f"{name} lacks config.json or its .safetensors weights. Give a network as "
                "transformers' `save_pretrained` writes it."
            )
        digest = hashlib.sha256()
        for path in sorted(path for pattern in FILES for path in self.folder.glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.digest = digest.hexdigest()[:32]
        self._loading, self._pass = threading.Lock(), threading.local()
        # A GPU takes one batch at a time, so that a thread does not run out for the others' sake.
        self._turn = nullcontext() if device.type == "cpu" else threading.Lock()
        self.precision, self._at_once = precision_on(device), Shrinking(sys.maxsize)

    def __call__(self, images: np.ndarray, whole: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Early and final features of uint8 (N, SIDE, SIDE, 3) images. Threads may share it.

        The early ones, from halfway through, still tell of texture. Unless `whole`, the pass ends
        there, and the final features have no columns.
        """

        def features(network: nn.Module, batch: Tensor) -> list[Tensor]:
            self._pass.whole, final = whole, torch.empty(len(batch), 0)
            with suppress(_Enough):
                final = self._final(network, batch)
            return [self._pass.early, final]

        early, final = self._applied(features, images)
        return early, final

    def patches(self, images: np.ndarray) -> np.ndarray:
        """The last block's output at each place in square uint8 images, (N, places, channels).

        It is taken before the final normalisation, which hides faults.
        """

        def features(network: nn.Module, batch: Tensor) -> list[Tensor]:
            self._pass.whole, takes = True, inspect.signature(network.forward).parameters
            options = {name: True for name in takes if name == "interpolate_pos_encoding"}
            network(pixel_values=batch, **options)
            tokens = _tokens(self._pass.last)
            return [tokens[:, -(math.isqrt(tokens.shape[1]) ** 2) :]]  # less any class tokens

        return self._applied(features, images)[0]

    @torch.inference_mode()
    def _applied(
        self, features: Callable[[nn.Module, Tensor], list[Tensor]], images: np.ndarray
    ) -> list[np.ndarray]:
        def part(rows: slice) -> list[np.ndarray]:
            batch = torch.from_numpy(images[rows]).to(self.device).permute(0, 3, 1, 2) / 255
            with working_in(self.precision, self.device):
                return [x.cpu().numpy() for x in features(network, (batch - mean) / deviation)]

        with self._loading:
            network, mean, deviation = self._loaded
        with self._turn:
            parts = [found for _, found in self._at_once.parts(part, len(images))]
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    @cached_property
    def _loaded(self) -> tuple[nn.Module, Tensor, Tensor]:
        from transformers import AutoModel, logging

        level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            with torch.random.fork_rng([]):
                network = AutoModel.from_pretrained(
                    self.folder, dtype=torch.float32, trust_remote_code=False
                )
            network = getattr(network, "vision_model", network).eval()
            names = " ".join(name for name, _ in network.named_parameters())
            self._has_class_token = "cls_token" in names or "class_embedding" in names
            self._final(network, torch.zeros(1, 3, SIDE, SIDE))
            blocks = next(m for m in network.modules() if isinstance(m, nn.ModuleList))
        except Exception as error:  # each architecture fails in its own way
            raise RKMError(
                f"{self.name} does not load as an encoder of {SIDE}-pixel images "
                f"({str(error).partition(chr(10))[0]}). Fetch it again, or name another "
                f"{parameter('backbone')}."
            ) from error
        finally:
            logging.set_verbosity(level)
            if bars:
                logging.enable_progress_bar()
        blocks[max(1, len(blocks) // 2) - 1].register_forward_hook(self._keep_early)
        blocks[-1].register_forward_hook(self._keep_last)
        for layer in network.modules() if self.precision == MIXED else ():
            if isinstance(layer, nn.Linear):  # once, and not at every pass
                layer.bfloat16()
        stated = self.folder / "preprocessor_config.json"
        settings = IMAGENET | (json.loads(stated.read_bytes()) if stated.exists() else {})
        mean, deviation = (torch.tensor(settings[key], device=self.device) for key in IMAGENET)
        return network.to(self.device), mean.view(-1, 1, 1), deviation.view(-1, 1, 1)

    def _final(self, network: nn.Module, batch: Tensor) -> Tensor:
        tokens = _tokens(network(pixel_values=batch).last_hidden_state)
        return tokens[:, 0] if self._has_class_token else tokens.mean(1)

    def _keep_early(self, block: nn.Module, given: Any, output: Any) -> None:
        patches = _tokens(output[0] if isinstance(output, tuple) else output)
        self._pass.early = patches[:, int(self._has_class_token) :].mean(1)
        if not self._pass.whole:
            raise _Enough

    def _keep_last(self, block: nn.Module, given: Any, output: Any) -> None:
        self._pass.last = output[0] if isinstance(output, tuple) else output


def _tokens(hidden: Tensor) -> Tensor:
    """float32 (N, positions, channels), from a transformer's tokens or a convolution's map."""
    return (hidden if hidden.ndim == 3 else hidden.flatten(2).transpose(1, 2)).float()
