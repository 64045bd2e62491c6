"""The folder of a network's files: in Hugging Face's cache, or downloaded into it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rkm.runtime.errors import RKMError, parameter
from rkm.runtime.progress import announce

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
