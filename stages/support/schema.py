"""The name, type and range of every parameter.

The choices are spelled out because importing them from `rkm` would make every stage depend on
those modules. A test keeps the two in step.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

KINDS = (
    *("noise", "mild", "salt_pepper", "invert", "patch", "blur", "dark", "glare", "shake"),
    *("streaks", "truncated", "watermark", "placeholder", "pixelate", "jpeg", "foreign"),
)
_KIND = f"({'|'.join(KINDS)})"
FACTOR_SETS = ("dsprites", "shapes3d", "sprites", "rooms")
UNSET = Path("stages/unset")

# A parameter that may be `auto` is None then.
AUTO = BeforeValidator(lambda value: None if value == "auto" else value)
Whole = Annotated[int, Field(ge=0, description="a whole number, 0 or more")]
Count = Annotated[int, Field(ge=1, description="a whole number, 1 or more")]
Source = Annotated[Path, Field(description="the absolute path of a folder, .npy or .npz")]
Size = Annotated[int | None, Field(ge=2, description="auto or a whole number, 2 or more"), AUTO]


def _or_auto(valid: str, **limits: Any) -> Any:
    return Field(description=f"auto or {valid}", **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(Section):
    path: Source
    size: Annotated[int | None, _or_auto("a whole number from 8 to 256", ge=8, le=256), AUTO]
    train_size: Size
    test_size: Size


class Contaminate(Section):
    kind: str = Field(
        pattern=rf"^(mixed|shapes|{_KIND}(\+{_KIND})*)$",
        description=f"{', '.join(KINDS)}, several of those joined by +, mixed, or shapes",
    )
    fraction: float = Field(ge=0, lt=1, description="a number from 0 to below 1, such as 0.2")
    path: Source


class Networks(Section):
    channels: Annotated[
        tuple[Annotated[int, Field(ge=1, le=1024)], ...] | None,
        _or_auto("a list of whole numbers from 1 to 1024, such as [32, 64]", min_length=1),
        AUTO,
    ]
    n_components: int = Field(ge=1, le=228, description="a whole number from 1 to 228")
    bias_spread: float = Field(ge=0, le=100, description="a number from 0 to 100")


class Train(Section):
    lr: float = Field(gt=0, le=1, description="a number above 0 and up to 1, such as 1e-3")
    batch_size: Count
    epochs: Count
    ssim: float = Field(ge=0, description="a number, 0 or more")


class GenRKM(Section):
    model: Literal["gen_rkm", "stiefel", "stiefel_noisy", "stiefel_split"]
    sigma: float = Field(gt=0, description="a number above 0")
    restore_mean: bool = Field(description="true or false")
    nested_dropout: float = Field(ge=0, lt=1, description="a share from 0 to below 1")


class BetaVAE(Section):
    beta: float = Field(gt=0, description="a number above 0")


class Reweight(Section):
    epochs: Whole
    lr_decay: bool = Field(description="true or false")
    rounds: Count
    scheme: Literal["profile", "multistart", "paper"]
    evidence: Literal["auto", "model", "scan"] = "model"
    alpha: Annotated[
        float | None, _or_auto("a quantile from 0.5 to below 1, such as 0.975", ge=0.5, lt=1), AUTO
    ]
    support_fraction: Annotated[float | None, _or_auto("a share from 0.5 to 1", ge=0.5, le=1), AUTO]
    contamination: Annotated[float | None, _or_auto("a share from 0 to 0.5", ge=0, le=0.5), AUTO]


class Detail(Section):
    enabled: bool = Field(description="true or false")
    steps: Count


class Generate(Section):
    sampler: Literal["mixture", "gaussian"]
    denoiser: Literal["search", "projection"]


class Evaluate(Section):
    features: Literal["resnet18", "inception", "dinov2"]
    samples: int = Field(ge=2, le=100_000, description="a whole number from 2 to 100000")
    draws: int = Field(ge=1, le=100, description="a whole number from 1 to 100")


class Params(Section):
    dataset: Literal[
        "mnist_5k", "mnist", "fashion_mnist", "cifar10", "svhn",
        "dsprites", "shapes3d", "sprites", "rooms", "folder",
    ]  # fmt: skip
    seed: Whole
    device: str = Field(
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, cuda, cuda:<index> or mps"
    )
    data: Data
    contaminate: Contaminate
    model: Networks
    train: Train
    gen_rkm: GenRKM
    beta_vae: BetaVAE
    reweight: Reweight
    detail: Detail = Detail(enabled=False, steps=5000)
    generate: Generate
    evaluate: Evaluate

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.train.batch_size <= (components := self.model.n_components):
            raise ValueError(
                f"train.batch_size={self.train.batch_size} cannot span model.n_components="
                f"{components}. Raise it to {components + 1} or more."
            )
        folder, foreign = self.dataset == "folder", "foreign" in self.contaminate.kind
        _check_path("data.path", self.data.path, "dataset=folder", folder)
        _check_path("contaminate.path", self.contaminate.path, "contaminate.kind=foreign", foreign)
        if self.data.size and not folder:
            raise ValueError("data.size is read only with dataset=folder. Set it to auto.")
        if self.contaminate.kind == "shapes" and self.dataset not in FACTOR_SETS:
            raise ValueError(
                f"contaminate.kind=shapes needs outliers that {self.dataset} lacks. "
                f"Choose another kind, or a dataset of {', '.join(FACTOR_SETS)}."
            )
        return self


def _check_path(key: str, path: Path, reader: str, read: bool) -> None:
    if not read and path != UNSET:
        raise ValueError(f"{key} is read only with {reader}. Set that too, or {key}={UNSET}.")
    if read and (path == UNSET or not path.exists()):
        raise ValueError(
            f"{reader} needs images, and {key}={path} has none. "
            "Give the absolute path of a folder, .npy or .npz, without ~."
        )
