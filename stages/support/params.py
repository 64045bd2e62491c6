"""Reading params.yaml: filling in the data set's preset, and putting each fault into words."""

from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from rkm.utils.errors import RKMError
from stages.support.schema import DATASETS, Params, UnknownName

FROM_PRESET = "preset"
PRESET_SECTIONS = ("data", "contaminate", "model", "train", "gen_rkm", "reweight", "evaluate")


class InvalidParams(RKMError):
    """An error that also holds the faults one by one, for a caller that has another remedy."""

    def __init__(self, path: Path, faults: list[str]) -> None:
        lines = "\n  ".join([f"{path} is not valid:", *faults])
        super().__init__(f"{lines}\nEdit it, or undo with `git restore {path}`.")
        self.faults = faults


def load_params(path: Path = Path("params.yaml")) -> Params:
    """Return the parameters with the preset filled in, or raise an error that lists every fault."""
    try:
        # This is the parser that DVC uses. PyYAML would read 1e-05 as text, and 010 as 8.
        values = YAML(typ="safe", pure=True).load(path)
    except YAMLError as error:
        raise RKMError(f"{path} is not valid YAML in UTF-8: {error}") from error
    if not isinstance(values, dict) or not isinstance(values.get("presets"), dict):
        raise RKMError(f"{path} lacks its `presets` section. Undo with `git restore {path}`.")
    presets = values.pop("presets")
    dataset = values.get("dataset")
    if dataset not in DATASETS:
        raise InvalidParams(path, [_bad_value(["dataset"], dataset)])
    faults = _preset_faults(presets.get(dataset), f"presets.{dataset}")
    if faults:
        raise InvalidParams(path, faults)
    _fill_from_preset(values, presets[dataset])
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        faults = list(dict.fromkeys(map(_describe, error.errors())))
        raise InvalidParams(path, faults) from None


def _preset_faults(preset: Any, name: str) -> list[str]:
    if not isinstance(preset, dict) or not all(isinstance(each, dict) for each in preset.values()):
        return [f"{name} must hold sections of parameters, such as `model: {{n_components: 10}}`."]
    valid = [f"{section}.{key}" for section in PRESET_SECTIONS for key in _fields([section])]
    given = [f"{section}.{key}" for section in preset for key in preset[section]]
    advice = f"A preset can give: {', '.join(valid)}."
    return [f"{name}.{key} is unknown. {advice}" for key in given if key not in valid]


def _fill_from_preset(values: dict[str, Any], preset: dict[str, dict[str, Any]]) -> None:
    """Replace each `preset` among the values, in place. Bad values are left to the schema."""
    filled = set()
    for section, defaults in preset.items():
        for key, default in defaults.items():
            if isinstance(values.get(section), dict) and values[section].get(key) == FROM_PRESET:
                values[section][key] = default
                filled.add(f"{section}.{key}")
    # A preset's batch must span however many latent axes the user asks for.
    if "train.batch_size" in filled:
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            axes = int(values["model"]["n_components"])
            if values["train"]["batch_size"] <= axes:
                values["train"]["batch_size"] = 2 * axes


def _describe(fault: ErrorDetails) -> str:
    """Turn one of pydantic's errors into a sentence that names the key and the valid values."""
    keys = [key for key in fault["loc"] if isinstance(key, str)][:2]
    cause = fault.get("ctx", {}).get("error")
    if not keys or isinstance(cause, RKMError):
        return str(cause or fault["msg"])
    if fault["type"] == "extra_forbidden":
        valid = ", ".join(_fields(keys[:-1]))
        return f"{'.'.join(keys)} is unknown. Valid keys at that level: {valid}."
    if fault["type"] == "missing":
        return f"{'.'.join(keys)} is missing. Valid values: {_valid_values(keys)}."
    if isinstance(cause, UnknownName):
        return _bad_value(keys, fault["input"], str(cause))
    return _bad_value(keys, fault["input"])


def _bad_value(keys: list[str], value: Any, valid: str = "") -> str:
    shown = "null" if value is None else repr(value)
    return f"{'.'.join(keys)}={shown} is not valid. Valid values: {valid or _valid_values(keys)}."


def _valid_values(keys: list[str]) -> str:
    field = _fields(keys[:-1])[keys[-1]]
    if hasattr(field.annotation, "model_fields"):
        return f"a section with the keys {', '.join(_fields(keys))}"
    return field.description or ", ".join(get_args(field.annotation))


def _fields(keys: list[str]) -> dict[str, Any]:
    """Return the schema's fields in the section that these keys lead to."""
    section: Any = Params
    for key in keys:
        section = section.model_fields[key].annotation
    return section.model_fields
