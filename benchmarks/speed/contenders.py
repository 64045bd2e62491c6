"""What our training is timed against, all on the paper's networks."""

import io
import logging
import time
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rkm.genrkm.models.building import build_for
from rkm.genrkm.models.gen_rkm import GenRKM
from rkm.io.pixels import to_float
from rkm.nn.convolutional import PRELU_SLOPE

CHANNELS, COMPONENTS = (32, 64), 10


def paper_networks(images: Tensor, seed: int = 0, ssim: float = 0.0) -> GenRKM:
    model = build_for(images, "gen_rkm", CHANNELS, COMPONENTS, seed, ssim=ssim)
    assert isinstance(model, GenRKM)
    return model


def _plain(network: nn.Module) -> nn.Sequential:
    """Return the same network in torch's own layers."""
    return nn.Sequential(
        *(nn.PReLU(init=PRELU_SLOPE) if isinstance(x, nn.PReLU) else x for x in network.children())
    )


class Bare(GenRKM):
    """The limit: the encoder straight into the decoder, with no subspace and no weights."""

    def loss(self, batch: Tensor, weights: Tensor, noise: Tensor) -> dict[str, Tensor]:
        return {"loss": self.errors(batch, self.decoder(self.encoder(batch)))[0].mean()}

    @classmethod
    def like(cls, model: GenRKM) -> "Bare":
        return cls(model.architecture, model.encoder, model.decoder, model.options["ssim"])


class Literal:
    """The baseline: float64, and eq. 11's gradient through an SVD of the batch's kernel matrix."""

    LR, BATCH_SIZE, C_STAB, C_ACC = 1e-4, 200, 1, 100

    def __init__(self, images: Tensor, device: torch.device, seed: int = 0) -> None:
        model = paper_networks(images, seed).to(memory_format=torch.contiguous_format)
        self.device, self.networks = (
            device,
            nn.ModuleList(map(_plain, [model.encoder, model.decoder])),
        )
        self.optimizer = torch.optim.Adam(self.networks.to(device).double().parameters(), self.LR)
        self.rng = torch.Generator().manual_seed(seed)

    def step(self, stored: Tensor) -> Tensor:
        encoder, decoder = self.networks
        batch = self._floats(stored)
        features = encoder(batch)
        centred = features - features.mean(0)
        vectors, values, _ = torch.linalg.svd(centred @ centred.T)
        hidden, values = vectors[:, :COMPONENTS], values[:COMPONENTS]
        matrix = centred.T @ hidden
        energy = (hidden.square() * values).sum() + matrix.square().sum()
        objective = energy / 2 - (centred @ matrix * hidden).sum()
        error = (decoder(hidden @ matrix.T) - batch).square().mean()
        self.optimizer.zero_grad()
        (objective + self.C_STAB / 2 * objective**2 + self.C_ACC * error).backward()
        self.optimizer.step()
        return error.detach()

    def epoch(self, images: Tensor) -> float:
        batches = torch.randperm(len(images), generator=self.rng).split(self.BATCH_SIZE)
        return torch.stack([self.step(images[rows]) for rows in batches]).mean().item()

    @torch.no_grad()
    def held_out_error(self, images: Tensor, held_out: Tensor) -> float:
        encoder, decoder = self.networks
        features = torch.cat([encoder(self._floats(chunk)) for chunk in images.split(250)])
        mean = features.mean(0)
        axes = torch.linalg.svd(features - mean, full_matrices=False).Vh[:COMPONENTS]
        batches = map(self._floats, held_out.split(250))
        errors = [(decoder((encoder(x) - mean) @ axes.T @ axes) - x).square() for x in batches]
        return torch.cat(errors).mean().item()

    def _floats(self, stored: Tensor) -> Tensor:
        return (
            to_float(stored.to(self.device)).double().clone(memory_format=torch.contiguous_format)
        )


class Pythae:
    """The peer: pythae's VAE, trained by pythae's own trainer.

    It has torch's own layers and layout, in float32, as pythae's users have it, unless `tuned`
    lends it our layers, layout and precision.
    """

    def __init__(
        self, images: Tensor, batch_size: int, lr: float, folder: Path, tuned: bool
    ) -> None:
        from pythae.data.datasets import BaseDataset
        from pythae.models import VAE, VAEConfig
        from pythae.models.base.base_utils import ModelOutput
        from pythae.models.nn import BaseDecoder, BaseEncoder
        from pythae.trainers import BaseTrainer, BaseTrainerConfig

        ours: Any = build_for(images, "vae", CHANNELS, COMPONENTS, 0)
        if not tuned:
            ours.to(memory_format=torch.contiguous_format)
            ours.encoder, ours.decoder = _plain(ours.encoder), _plain(ours.decoder)
            ours.encoder[-2] = nn.Flatten()
            ours.decoder[1] = nn.Unflatten(1, ours.architecture.map_shape(len(CHANNELS)))

        class Encoder(BaseEncoder):
            def __init__(self) -> None:
                super().__init__()
                self.layers = nn.Sequential(ours.encoder, ours.posterior)

            def forward(self, batch: Tensor) -> Any:
                mean, log_variance = self.layers(batch).chunk(2, dim=1)
                return ModelOutput(embedding=mean, log_covariance=log_variance)

        class Decoder(BaseDecoder):
            def __init__(self) -> None:
                super().__init__()
                self.layers = nn.Sequential(ours.lift, ours.decoder)

            def forward(self, codes: Tensor) -> Any:
                return ModelOutput(reconstruction=self.layers(codes))

        logging.disable(logging.INFO)
        data = to_float(images)
        data = data if tuned else data.clone(memory_format=torch.contiguous_format)
        model = VAE(
            VAEConfig(input_dim=data.shape[1:], latent_dim=COMPONENTS), Encoder(), Decoder()
        )
        settings = BaseTrainerConfig(
            output_dir=str(folder), per_device_train_batch_size=batch_size, learning_rate=lr
        )
        self.trainer = BaseTrainer(model, BaseDataset(data, torch.ones(len(data))), None, settings)
        self.trainer.prepare_training()

    def epoch(self) -> None:
        with redirect_stderr(io.StringIO()):  # its progress bars
            self.trainer.train_step(1)


def clock(device: torch.device) -> float:
    """Return the time once the device has caught up."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
