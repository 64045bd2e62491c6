"""The name, type and range of every parameter.

The choices are spelled out because importing them from `rkm` would make every stage depend on
those modules. A test keeps the two in step. Plug-ins add to them by their file names alone.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from rkm.utils import plugins
from stages.support.privacy import check_outside_git

KINDS = (
    *("noise", "mild", "salt_pepper", "invert", "patch", "blur", "dark", "glare", "shake"),
    *("streaks", "truncated", "watermark", "placeholder", "pixelate", "jpeg", "foreign"),
)
WHOLE_KINDS = ("mixed", "shapes")  # these join no other
MODELS = ("gen_rkm", "stiefel", "stiefel_noisy", "stiefel_split")
# Of all draws together, which are held in memory: 6 GB at 64×64 in colour. Larger images get fewer.
MAX_SAMPLES, USUAL_SIDE = 500_000, 64
FACTOR_SETS = ("dsprites", "shapes3d", "sprites", "rooms")
UNSET = Path("stages/unset")

# A parameter that may be `auto` is None then.
AUTO = BeforeValidator(lambda value: None if value == "auto" else value)
Whole = Annotated[int, Field(ge=0, description="a whole number, 0 or more")]
Count = Annotated[int, Field(ge=1, description="a whole number, 1 or more")]
# An empty path would be the project's own folder.
FILLED = BeforeValidator(lambda value: value if str(value).strip() else None)
Source = Annotated[
    Path, Field(description=f"the absolute path of a folder, .npy or .npz, or {UNSET}"), FILLED
]
Table = Annotated[Path, Field(description=f"the absolute path of a CSV file, or {UNSET}"), FILLED]
Size = Annotated[int | None, Field(ge=2, description="auto or a whole number, 2 or more"), AUTO]


def _or_auto(valid: str, **limits: Any) -> Any:
    return Field(description=f"auto or {valid}", **limits)


class NotAmong(ValueError):
    """A name is none of those that there are now, which the message lists."""


def _among(group: str, built_in: tuple[str, ...] = ()) -> AfterValidator:
    def check(name: str) -> str:
        if name not in (names := plugins.names(group, built_in)):
            raise NotAmong(", ".join(names))
        return name

    return AfterValidator(check)


def _check_kind(kind: str) -> str:
    names = plugins.names("kinds", WHOLE_KINDS + KINDS)[len(WHOLE_KINDS) :]
    if kind not in WHOLE_KINDS and not set(kind.split("+")) <= set(names):
        raise NotAmong(f"{', '.join(names)}, several of those joined by +, mixed, or shapes")
    return kind


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(Section):
    path: Source
    test_path: Source = UNSET
    truth: Table = UNSET
    decisions: Table = UNSET
    size: Annotated[int | None, _or_auto("a whole number from 8 to 256", ge=8, le=256), AUTO]
    bit_depth: Annotated[int | None, _or_auto("a whole number from 8 to 16", ge=8, le=16), AUTO] = (
        None
    )
    train_size: Size
    test_size: Size


class Contaminate(Section):
    kind: Annotated[str, Field(description="a kind's name"), AfterValidator(_check_kind)]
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
    model: Annotated[str, Field(description="a model's name"), _among("models", MODELS)]
    sigma: float = Field(gt=0, description="a number above 0")
    restore_mean: bool = Field(description="true or false")
    nested_dropout: float = Field(ge=0, lt=1, description="a share from 0 to below 1")


class BetaVAE(Section):
    beta: float = Field(gt=0, description="a number above 0")


class Reweight(Section):
    epochs: Whole
    lr_decay: bool = Field(description="true or false")
    rounds: Count
    scheme: Annotated[str, Field(description="a scheme's name"), _among("schemes")]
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
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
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
        _check_path("data.test_path", self.data.test_path, "dataset=folder", folder, False)
        _check_path("data.truth", self.data.truth, "dataset=folder", folder, False)
        _check_path("data.decisions", self.data.decisions, "dataset=folder", folder, False)
        if self.data.test_path != UNSET:
            _check_apart(self.data.path, self.data.test_path)
        _check_path("contaminate.path", self.contaminate.path, "contaminate.kind=foreign", foreign)
        for key in ("size", "bit_depth"):
            if getattr(self.data, key) and not folder:
                raise ValueError(f"data.{key} is read only with dataset=folder. Set it to auto.")
        if self.contaminate.kind == "shapes" and self.dataset not in FACTOR_SETS:
            raise ValueError(
                f"contaminate.kind=shapes needs outliers that {self.dataset} lacks. "
                f"Choose another kind, or a dataset of {', '.join(FACTOR_SETS)}."
            )
        most = MAX_SAMPLES * USUAL_SIDE**2 // max(USUAL_SIDE, self.data.size or 0) ** 2
        if (samples := self.evaluate.samples * self.evaluate.draws) > most:
            raise ValueError(
                f"evaluate.samples times evaluate.draws is {samples:,}, and the limit at this "
                f"image size is {most:,}. Lower one of them."
            )
        return self


def _check_path(key: str, path: Path, reader: str, read: bool, needed: bool = True) -> None:
    if path == UNSET and not (read and needed):
        return
    if not read:
        raise ValueError(f"{key} is read only with {reader}. Set that too, or {key}={UNSET}.")
    if key in ("data.truth", "data.decisions"):
        if not path.is_file():
            raise ValueError(f"{key}={path} is no file. Give a CSV's absolute path, without ~.")
    elif path == UNSET or not path.exists():
        raise ValueError(
            f"{reader} needs images, and {key}={path} has none. "
            "Give the absolute path of a folder, .npy or .npz, without ~."
        )
    elif Path.cwd().is_relative_to(path.resolve()):
        raise ValueError(f"{key}={path} holds this whole project. Name the images' own folder.")
    check_outside_git(key, path)


def _check_apart(train: Path, test: Path) -> None:
    train, test = train.resolve(), test.resolve()
    if train.is_relative_to(test) or test.is_relative_to(train):
        raise ValueError(
            "data.path and data.test_path overlap, so test images would be trained on. "
            "Give two folders side by side, such as photos/train and photos/test."
        )
