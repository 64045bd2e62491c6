"""The name, type and range of every parameter.

The choices are spelled out, because importing them from `rkm` would make every stage wait for torch
and depend on those modules. A test keeps the two in step. A plug-in adds its file's name to them.
"""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rkm.utils import plugins
from rkm.utils.errors import RKMError

Dataset = Literal[
    "mnist_5k", "mnist", "fashion_mnist", "cifar10", "svhn",
    "dsprites", "shapes3d", "sprites", "rooms", "folder",
]  # fmt: skip
DATASETS = get_args(Dataset)
FACTOR_SETS = ("dsprites", "shapes3d", "sprites", "rooms")
KINDS = (
    *("noise", "mild", "salt_pepper", "invert", "patch", "blur", "dark", "glare", "shake"),
    *("streaks", "truncated", "watermark", "placeholder", "pixelate", "jpeg", "foreign"),
)
WHOLE_KINDS = ("mixed", "shapes")  # These cannot be joined to another by +.
REPLACING_KINDS = ("invert", "placeholder", "foreign", "shapes")  # None goes past a strength of 1.
MODELS = ("gen_rkm", "stiefel", "stiefel_noisy", "stiefel_split")
SCHEMES = ("profile", "paper")
# The samples of all draws are held in memory together. This many take 6 GB at 64×64 in colour, and
# larger images get fewer.
MAX_SAMPLES, USUAL_SIDE = 500_000, 64
# Besides null, these stand for no path. Experiments and tables of release 1.0 hold the second.
NO_PATH = ("", "stages/unset")

AUTO = BeforeValidator(lambda value: None if value == "auto" else value)
UNSET = BeforeValidator(lambda value: None if value in NO_PATH else value)
Whole = Annotated[int, Field(ge=0, description="a whole number, 0 or more")]
Count = Annotated[int, Field(ge=1, description="a whole number, 1 or more")]
Size = Annotated[int | None, Field(ge=2, description="auto or a whole number, 2 or more"), AUTO]
Source = Annotated[
    Path | None, Field(description="the absolute path of a folder, .npy or .npz, or null"), UNSET
]
Table = Annotated[Path | None, Field(description="the absolute path of a CSV file, or null"), UNSET]
PluginParams = Annotated[
    dict[str, Any], Field(default_factory=dict, description="names and values, such as {power: 2}")
]


def _or_auto(valid: str, **limits: Any) -> Any:
    return Field(description=f"auto or {valid}", **limits)


class UnknownName(ValueError):
    """A name is neither built in nor a plug-in's. The message lists the names that are."""


def _among(group: str, built_in: tuple[str, ...]) -> AfterValidator:
    def check(name: str) -> str:
        names = plugins.names(group, built_in)
        if name not in names:
            raise UnknownName(", ".join(names))
        return name

    return AfterValidator(check)


def _check_kind(kind: str) -> str:
    names = plugins.names("corruptions", WHOLE_KINDS + KINDS)
    joinable = [name for name in names if name not in WHOLE_KINDS]
    if kind not in WHOLE_KINDS and not set(kind.split("+")) <= set(joinable):
        raise UnknownName(f"{', '.join(joinable)}, several of those joined by +, mixed, or shapes")
    return kind


class Section(BaseModel):
    """A mapping in params.yaml. A parameter that is `auto` there is None here."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_bool_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        wants_bool = cls.model_fields[str(info.field_name)].annotation is bool
        if isinstance(value, bool) and not wants_bool:
            raise ValueError("pydantic would take this for 0 or 1")
        return value


class Data(Section):
    path: Source
    test_path: Source = None
    truth: Table = None
    decisions: Table = None
    size: Annotated[int | None, _or_auto("a whole number from 8 to 256", ge=8, le=256), AUTO]
    bit_depth: Annotated[int | None, _or_auto("a whole number from 8 to 16", ge=8, le=16), AUTO] = (
        None
    )
    train_size: Size
    test_size: Size


class Contaminate(Section):
    kind: Annotated[str, Field(description="a kind's name"), AfterValidator(_check_kind)]
    kind_params: PluginParams
    fraction: float = Field(ge=0, lt=1, description="a number from 0 to below 1, such as 0.2")
    strength: float = Field(
        1.0, gt=0, le=10, description="a number above 0 and up to 10, such as 0.5"
    )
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
    snapshot_every: Annotated[int | None, _or_auto("a whole number, 1 or more", ge=1), AUTO] = None


class GenRKM(Section):
    model: Annotated[str, Field(description="a model's name"), _among("models", MODELS)]
    model_params: PluginParams
    sigma: float = Field(gt=0, description="a number above 0")
    restore_mean: bool = Field(description="true or false")
    nested_dropout: float = Field(ge=0, lt=1, description="a share from 0 to below 1")
    isomap: float = Field(default=0, ge=0, description="a number, 0 or more")
    rotate: bool = Field(default=False, description="true or false")


class BetaVAE(Section):
    beta: float = Field(gt=0, description="a number above 0")


class Reweight(Section):
    epochs: Whole
    lr_decay: bool = Field(description="true or false")
    rounds: Count
    scheme: Annotated[str, Field(description="a scheme's name"), _among("schemes", SCHEMES)]
    scheme_params: PluginParams
    evidence: Literal["auto", "model", "scan"] = "model"
    alpha: Annotated[
        float | None, _or_auto("a quantile from 0.5 to below 1, such as 0.975", ge=0.5, lt=1), AUTO
    ]
    support_fraction: Annotated[float | None, _or_auto("a share from 0.5 to 1", ge=0.5, le=1), AUTO]
    contamination: Annotated[float | None, _or_auto("a share from 0 to 0.5", ge=0, le=0.5), AUTO]


class Detail(Section):
    enabled: bool = Field(description="true or false")
    width: Annotated[int | None, _or_auto("a whole number from 4 to 512", ge=4, le=512), AUTO] = (
        None
    )
    batch_size: Size = None
    steps: Annotated[int | None, _or_auto("a whole number, 1 or more", ge=1), AUTO] = None
    mirror: Annotated[bool | None, _or_auto("true or false"), AUTO] = None


class Generate(Section):
    sampler: Literal["mixture", "gaussian"]
    denoiser: Literal["search", "projection"]


class Evaluate(Section):
    features: Literal["resnet18", "inception", "dinov2"]
    samples: int = Field(ge=2, le=100_000, description="a whole number from 2 to 100000")
    draws: int = Field(ge=1, le=100, description="a whole number from 1 to 100")
    metric_params: PluginParams


class Params(Section):
    dataset: Dataset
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
    detail: Detail = Detail(enabled=False)
    generate: Generate
    evaluate: Evaluate

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        components = self.model.n_components
        if self.train.batch_size <= components:
            raise ValueError(
                f"train.batch_size={self.train.batch_size} cannot span model.n_components="
                f"{components}. Raise it to {components + 1} or more."
            )
        samples = self.evaluate.samples * self.evaluate.draws
        most = MAX_SAMPLES * USUAL_SIDE**2 // max(USUAL_SIDE, self.data.size or 0) ** 2
        if samples > most:
            raise ValueError(
                f"evaluate.samples times evaluate.draws is {samples:,}, and the limit at this "
                f"image size is {most:,}. Lower one of them."
            )
        return self

    @model_validator(mode="after")
    def _check_data(self) -> Self:
        data = self.data
        if self.dataset == "folder":
            _check_own_data(data)
        else:
            for key in ("path", "test_path", "truth", "decisions", "size", "bit_depth"):
                if getattr(data, key):
                    unset = "auto" if key in ("size", "bit_depth") else "null"
                    raise ValueError(
                        f"data.{key} is read only with dataset=folder. "
                        f"Set that too, or data.{key}={unset}."
                    )
        return self

    @model_validator(mode="after")
    def _check_contamination(self) -> Self:
        kind, path = self.contaminate.kind, self.contaminate.path
        if "foreign" in kind.split("+"):
            _check_images("contaminate.path", path, "contaminate.kind=foreign")
        elif path:
            raise ValueError(
                "contaminate.path is read only with contaminate.kind=foreign. "
                "Set that too, or contaminate.path=null."
            )
        if self.contaminate.strength > 1 and set(kind.split("+")) <= set(REPLACING_KINDS):
            raise ValueError(
                f"contaminate.kind={kind} replaces the whole image at a strength of 1, so "
                f"contaminate.strength={self.contaminate.strength:g} adds nothing. Give 1 or less."
            )
        if kind == "shapes" and self.dataset not in FACTOR_SETS:
            raise ValueError(
                f"contaminate.kind=shapes needs outliers that {self.dataset} lacks. "
                f"Choose another kind, or a dataset of {', '.join(FACTOR_SETS)}."
            )
        return self


def take_first(images: np.ndarray, size: int | None, key: str) -> np.ndarray:
    """Cut a set to the size that the parameter `key` asks for. Only its stage can check that."""
    if size and size > len(images):
        raise RKMError(
            f"{key}={size} is more than the data set has. Set it to {len(images)} or less."
        )
    return images[:size]


def _check_own_data(data: Data) -> None:
    train = _check_images("data.path", data.path, "dataset=folder")
    if data.test_path:
        test = _check_images("data.test_path", data.test_path, "dataset=folder")
        if train.is_relative_to(test) or test.is_relative_to(train):
            raise ValueError(
                "data.path and data.test_path overlap, so test images would be trained on. "
                "Give two folders side by side, such as photos/train and photos/test."
            )
    for key, path in {"data.truth": data.truth, "data.decisions": data.decisions}.items():
        if path and not path.is_file():
            raise ValueError(f"{key}={path} is no file. Give a CSV's absolute path, without ~.")
        if path:
            _check_outside_git(key, path)


def _check_images(key: str, path: Path | None, reader: str) -> Path:
    """Return the path with its links resolved. `reader` is the setting that needs it."""
    remedy = "Give the absolute path of a folder, .npy or .npz, without ~."
    if path is None:
        raise ValueError(f"{reader} needs images, and {key} is not set. {remedy}")
    if not path.exists():
        raise ValueError(f"{key}={path} does not exist. {remedy}")
    if Path.cwd().is_relative_to(path.resolve()):
        raise ValueError(f"{key}={path} holds this whole project. Name the images' own folder.")
    _check_outside_git(key, path)
    return path.resolve()


def _check_outside_git(key: str, path: Path) -> None:
    """Refuse a path that lies in the project outside `data/`, or that leads there by a link."""
    as_written = Path(os.path.abspath(path))  # noqa: PTH100, since `..` must go and links must stay
    if _is_seen_by_git(as_written) or _is_seen_by_git(Path(os.path.realpath(path))):
        raise ValueError(
            f"{key}={path} lies in the project, where committing a run would commit it to Git too. "
            "Move it out of the project, or into a folder of its own under data/."
        )


def _is_seen_by_git(place: Path) -> bool:
    # An experiment may run in a copy of the project. These variables then name the user's own
    # workspace. The copy lies within that, so the innermost project decides.
    workspaces = [os.getenv("DVC_ROOT"), os.getenv("RKM_ROOT")]
    roots = [Path(root) for root in (".", *workspaces) if root and Path(root).exists()]
    for folder in place.parents:
        if folder.exists() and any(folder.samefile(root) for root in roots):
            return not place.is_relative_to(folder / "data")
    return False
