"""Downloads that retry and resume. Nothing is used before the whole file has been verified."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from rkm.runtime.cache import cache_root
from rkm.runtime.errors import RKMError
from rkm.runtime.progress import progress

PATIENCE = 60  # seconds that a server may stay silent
RETRIES = 4


class NotDownloaded(RKMError):
    """Says where it was tried, and what went wrong at each address."""


def download(urls: Sequence[str], target: Path, is_sound: Callable[[Path], bool]) -> None:
    """Write `target` from the first address that gives a sound file.

    What has arrived waits in the cache for a later call. Callers see to it that one runs at a time.
    """
    from gdown.exceptions import DownloadError
    from requests import RequestException

    failures = {}
    for url in urls:
        waiting = _waiting_room(url)
        for _ in range(2):  # once more from the start, if a part could not be carried on
            waiting.mkdir(parents=True, exist_ok=True)
            resumed = any(waiting.iterdir())
            try:
                _save(url, arrived := waiting / target.name)
            except (RequestException, DownloadError) as error:
                failures[url] = " ".join(str(error).split())
                if isinstance(error, RequestException) or error.__cause__:
                    break  # the connection's fault, so the part is worth keeping
            else:
                if is_sound(arrived):
                    shutil.move(arrived, target)
                    for tried in (*failures, url):
                        shutil.rmtree(_waiting_room(tried), ignore_errors=True)
                    return
                failures[url] = "what came does not have the published checksum"
                if not resumed:
                    shutil.rmtree(waiting)
                    break
            shutil.rmtree(waiting)
    raise NotDownloaded(" or ".join(f"{url} ({cause})" for url, cause in failures.items()))


def _waiting_room(url: str) -> Path:
    return cache_root() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:16]


def _save(url: str, path: Path) -> None:
    import gdown

    with progress(path.name, 0, "B", unit_scale=True) as bar:

        def show(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        gdown.download(
            url,
            str(path),
            quiet=True,
            use_cookies=False,
            user_agent="rkm",
            resume=True,
            retries=RETRIES,
            timeout=PATIENCE,
            progress=show,
        )
