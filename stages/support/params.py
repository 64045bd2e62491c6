"""The sole reader of params.yaml."""

from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rkm.utils.errors import RKMError
from stages.support.schema import NotAmong, Params, Section

FROM_PRESET = "preset"


class InvalidParams(RKMError):
    """Holds the faults one by one, for a caller that has another remedy than the file."""

    def __init__(self, path: Path, faults: list[str]) -> None:
        lines = "\n  ".join([f"{path} is not valid:", *faults])
        super().__init__(f"{lines}\nEdit it, or undo with `git restore {path}`.")
        self.faults = faults


def load_params(path: Path = Path("params.yaml")) -> Params:
    """The parameters with the data set's preset filled in, or an error that lists every fault."""
    try:
        with path.open("rb") as file:
            # BaseLoader leaves every value as text for the schema to convert. PyYAML's own typing
            # differs from DVC's: it reads 1e-05 as text and 010 as 8.
            values = yaml.load(file, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise RKMError(f"{path} is not valid YAML in UTF-8: {error}") from error
    if not isinstance(values, dict) or not isinstance(values.get("presets"), dict):
        raise RKMError(f"{path} lacks its `presets` section. Undo with `git restore {path}`.")
    presets = values.pop("presets")
    dataset = str(values.get("dataset"))
    faults = [] if dataset in _choices(Params, "dataset") else [_bad_value(["dataset"], dataset)]
    preset_batch = isinstance(train := values.get("train"), dict) and (
        train.get("batch_size") == FROM_PRESET
    )
    faults = faults or _fill_from_preset(values, presets.get(dataset), f"presets.{dataset}")
    if not faults:
        if preset_batch:
            _widen_batch(values)
        try:
            return Params.model_validate(values)
        except ValidationError as error:
            faults = list(dict.fromkeys(map(_describe, error.errors())))
    raise InvalidParams(path, faults)


def _fill_from_preset(values: dict[str, Any], preset: Any, name: str) -> list[str]:
    """Replace each `preset` in `values`, and return the preset's faults."""
    if not isinstance(preset, dict) or not all(isinstance(v, dict) for v in preset.values()):
        return [f"{name} must hold sections of parameters, such as `model: {{n_components: 10}}`."]
    faults = []
    for section, defaults in preset.items():
        valid = _PRESET_KEYS.get(section, ())
        for key, default in defaults.items():
            if key not in valid:
                keys = ", ".join(f"{s}.{k}" for s, names in _PRESET_KEYS.items() for k in names)
                faults.append(f"{name}.{section}.{key} is unknown. A preset can give: {keys}.")
            elif isinstance(values.get(section), dict) and values[section].get(key) == FROM_PRESET:
                values[section][key] = default
    return faults


def _widen_batch(values: dict[str, Any]) -> None:
    """A preset's batch must span any number of axes. Bad values are left to the schema."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        axes = int(float(values["model"]["n_components"]))
        if float(values["train"]["batch_size"]) <= axes:
            values["train"]["batch_size"] = 2 * axes


def _section(keys: list[str]) -> Any:
    section: Any = Params
    for key in keys:
        section = section.model_fields[key].annotation
    return section


def _choices(section: type[Section], key: str) -> tuple[str, ...]:
    return get_args(section.model_fields[key].annotation)


def _valid_values(keys: list[str]) -> str:
    section = _section(keys[:-1])
    field = section.model_fields[keys[-1]]
    if members := getattr(field.annotation, "model_fields", None):
        return f"a section with the keys {', '.join(members)}"
    return field.description or ", ".join(_choices(section, keys[-1]))


def _bad_value(keys: list[str], value: Any, valid: str = "") -> str:
    return f"{'.'.join(keys)}={value!r} is not valid. Valid values: {valid or _valid_values(keys)}."


def _describe(fault: ErrorDetails) -> str:
    keys = [key for key in fault["loc"] if isinstance(key, str)]
    if not keys:
        return str(fault["ctx"]["error"])
    if fault["type"] == "extra_forbidden":
        valid = ", ".join(_section(keys[:-1]).model_fields)
        return f"{'.'.join(keys)} is unknown. Valid keys at that level: {valid}."
    if fault["type"] == "missing":
        return f"{'.'.join(keys)} is missing. Valid values: {_valid_values(keys)}."
    if isinstance(cause := fault.get("ctx", {}).get("error"), NotAmong):
        return _bad_value(keys, fault["input"], str(cause))
    if isinstance(cause, RKMError):
        return str(cause)
    return _bad_value(keys, fault["input"] or "")


# dvc.yaml tracks these sections of the active preset; a value in any other would go unnoticed.
_PRESET_KEYS = {
    section: tuple(_section([section]).model_fields)
    for section in ("data", "contaminate", "model", "train", "gen_rkm", "reweight", "evaluate")
}
