"""One small transformer on Fashion-MNIST patches, with Primal-Attention or with softmax."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmarks.machines.datasets import Part
from rkm import PrimalAttention

PATCH, TOKENS, WIDTH, HEADS, DEPTH = 7, 16, 48, 4, 2
STEPS, BATCH_SIZE, LEARNING_RATE = 1500, 64, 3e-3
ETA = 0.01
FORMS = ("data-dependent", "data-independent", "softmax")


class Softmax(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.attention(x, x, x, need_weights=False)[0], x.new_zeros(())


def attention(form: str, width: int, heads: int) -> nn.Module:
    """At this rank, the data-dependent form has about as many parameters as softmax attention."""
    if form == "softmax":
        return Softmax(width, heads)
    landmarks = TOKENS if form == "data-dependent" else None
    return PrimalAttention(width, heads, rank=width // heads // 2, n_landmarks=landmarks)


class Block(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(WIDTH), layer
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        attended, objective = self.attention(self.norm(x))
        x = x + attended
        return x + self.mlp(x), objective


class Transformer(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.embed = nn.Linear(PATCH**2, WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(TOKENS, WIDTH))
        self.blocks = nn.ModuleList(map(Block, layers))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 10))

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and each layer's J."""
        x, objectives = self.embed(patches) + self.positions, []
        for block in self.blocks:
            x, objective = block(x)
            objectives.append(objective)
        return self.head(x.mean(1)), torch.stack(objectives)


class TestResult(NamedTuple):
    accuracy: float
    first_j: float  # the largest |J| of a layer on the test images, before training
    last_j: float
    parameters: int


def as_patches(part: Part) -> tuple[Tensor, Tensor]:
    images = torch.tensor(part.X, dtype=torch.float32).view(-1, 28, 28)
    patches = images.unfold(1, PATCH, PATCH).unfold(2, PATCH, PATCH).reshape(-1, TOKENS, PATCH**2)
    return patches, torch.tensor(part.y, dtype=torch.long)


def train_and_test(train: Part, test: Part, form: str, eta: float, seed: int) -> TestResult:
    """For one seed, every form of attention sees the same batches."""
    torch.manual_seed(seed)
    model = Transformer([attention(form, WIDTH, HEADS) for _ in range(DEPTH)])
    (patches, labels), (test_patches, test_labels) = as_patches(train), as_patches(test)

    @torch.no_grad()
    def evaluate() -> tuple[float, float]:
        logits, objectives = zip(*map(model, test_patches.split(500)), strict=True)
        correct = torch.cat(logits).argmax(1) == test_labels
        return correct.float().mean().item(), torch.stack(objectives).mean(0).abs().max().item()

    _, first_j = evaluate()
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, STEPS, pct_start=0.1)
    rng = torch.Generator().manual_seed(seed)
    for rows in torch.randint(len(patches), (STEPS, BATCH_SIZE), generator=rng):
        logits, objectives = model(patches[rows])
        optimizer.zero_grad()
        (cross_entropy(logits, labels[rows]) + eta * objectives.square().sum()).backward()
        optimizer.step()
        schedule.step()
    accuracy, last_j = evaluate()
    return TestResult(accuracy, first_j, last_j, sum(p.numel() for p in model.parameters()))
