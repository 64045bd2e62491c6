"""The name, type and range of every parameter.

The choices are spelled out because importing them from `rkm` would make every stage depend on
those modules. A test keeps the two in step.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Whole = Annotated[int, Field(ge=0, description="a whole number, 0 or more")]
Count = Annotated[int, Field(ge=1, description="a whole number, 1 or more")]
Several = Annotated[int, Field(ge=2, description="a whole number, 2 or more")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(Section):
    train_size: Several
    test_size: Several


class Contaminate(Section):
    kind: Literal["noise", "mild", "salt_pepper", "invert", "patch", "blur"]
    fraction: float = Field(ge=0, lt=1, description="a number from 0 to below 1, such as 0.2")


class Networks(Section):
    channels: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = Field(
        min_length=1, description="a list of whole numbers from 1 to 1024, such as [32, 64]"
    )
    n_components: int = Field(ge=1, le=228, description="a whole number from 1 to 228")


class Train(Section):
    lr: float = Field(gt=0, le=1, description="a number above 0 and up to 1, such as 1e-3")
    batch_size: Several
    epochs: Count


class BetaVAE(Section):
    beta: float = Field(gt=0, description="a number above 0")


class Reweight(Section):
    epochs: Whole
    rounds: Count
    scheme: Literal["multistart", "paper"]
    alpha: float = Field(ge=0.5, lt=1, description="a quantile from 0.5 to below 1, such as 0.975")
    support_fraction: float = Field(ge=0.5, le=1, description="a number from 0.5 to 1")


class Evaluate(Section):
    features: Literal["resnet18", "inception"]
    samples: int = Field(ge=2, le=100_000, description="a whole number from 2 to 100000")
    draws: int = Field(ge=1, le=100, description="a whole number from 1 to 100")


class Params(Section):
    dataset: Literal["mnist_5k"]
    seed: Whole
    device: str = Field(
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, cuda, cuda:<index> or mps"
    )
    data: Data
    contaminate: Contaminate
    model: Networks
    train: Train
    beta_vae: BetaVAE
    reweight: Reweight
    evaluate: Evaluate

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        components, reweight = self.model.n_components, self.reweight
        if self.train.batch_size <= components:
            raise ValueError(
                f"train.batch_size={self.train.batch_size} cannot span model.n_components="
                f"{components}. Raise it to {components + 1} or more."
            )
        if (kept := int(reweight.support_fraction * self.data.train_size)) <= components:
            raise ValueError(
                f"data.train_size={self.data.train_size} leaves MCD {kept} images at "
                f"reweight.support_fraction={reweight.support_fraction}, and it needs more than "
                f"model.n_components={components}. Raise data.train_size."
            )
        return self
