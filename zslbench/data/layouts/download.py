"""A download that goes on from where it was cut, in the same command or in a later one."""

import json
import time
from contextlib import suppress
from pathlib import Path

import requests

from zslbench.data import limits
from zslbench.errors import ZslbenchError
from zslbench.support import progress

_TIMEOUT = 30  # seconds of silence
_PAUSES = (0, 0.5)  # seconds before each further try that follows one without progress
_CHUNK = 1 << 16  # bytes, of which a cut may lose the last one


class Download:
    """The file at `url`, saved to `path`. A small file beside it says which version the bytes belong to."""

    def __init__(self, url: str, path: Path) -> None:
        self.url, self.path = url, path
        self._about = path.with_name(f"{path.name}.json")
        self._resumable = True

    def finish(self) -> None:
        """Download what is missing, and try again after a cut for as long as that gains something.

        Raises:
            ZslbenchError: If that fails. What has arrived is kept, unless the server cannot resume.
        """
        most, pauses = self._size(), list(_PAUSES)
        while True:
            try:
                return self._request_the_rest()
            except ZslbenchError as error:
                self.discard()
                raise self._failure(error) from error
            except (requests.HTTPError, ValueError) as error:  # a refusal, or a malformed address
                raise self._failure(error) from error
            except requests.RequestException as error:
                if self._size() > most:
                    most, pauses = self._size(), list(_PAUSES)
                elif pauses:
                    time.sleep(pauses.pop(0))
                else:
                    raise self._failure(error) from error
            except OSError as error:
                raise self._failure(error) from error

    def discard(self) -> None:
        """Remove all that was saved."""
        self.path.unlink(missing_ok=True)
        self._about.unlink(missing_ok=True)

    def _request_the_rest(self) -> None:
        version = self._saved_version()
        start = self._size() if version else 0
        if start and start == version["size"]:
            return
        headers = {"Accept-Encoding": "identity"}  # so that sizes and ranges count the file's own bytes
        if start:
            headers["Range"] = f"bytes={start}-"
        with requests.get(self.url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
            if start and response.status_code in (206, 416):
                continues = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
                if not continues or self._version(response, start) != version:  # the file has changed
                    self.discard()
                    self._request_the_rest()
                    return
            else:
                response.raise_for_status()
                self._resumable = self._resumable and not start
                start = 0
            self._save(response, start)

    def _save(self, response: requests.Response, start: int) -> None:
        version = self._version(response, start)
        size = int(version["size"])
        _check_size(size)
        with self.path.open("ab" if start else "wb") as file:
            self._about.write_text(json.dumps(version))
            for chunk in response.iter_content(_CHUNK):
                file.write(chunk)
                _check_size(file.tell())
                progress.report(min(1, file.tell() / size) if size else 0)

    def _version(self, response: requests.Response, start: int) -> dict[str, str | int]:
        """What must stay the same for two responses to be parts of one file. An unknown size is 0."""
        length = response.headers.get("Content-Length")
        tag = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
        return {"url": self.url, "tag": tag, "size": start + int(length) if length else 0}

    def _saved_version(self) -> dict[str, str | int]:
        with suppress(OSError, ValueError):
            version = dict(json.loads(self._about.read_text()))
            if version.get("url") == self.url:
                return version
        return {}

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _failure(self, error: Exception) -> ZslbenchError:
        if not self._resumable or not self._size():
            self.discard()
        if isinstance(error, requests.ConnectionError | requests.exceptions.ChunkedEncodingError):
            reason = "the connection failed or was cut"
        else:
            reason = str(error).rstrip(".")
        again = "Try again"
        if self._size() and self._saved_version():
            again = f"Repeat the command to go on from the {self._size() / 1e6:,.1f} MB in {self.path}"
        return ZslbenchError(
            f"Could not download {self.url}: {reason}. {again}, give a mirror with --url, or download and "
            "unpack it by hand and run `zslbench data add FOLDER`."
        )


def _check_size(size: int) -> None:
    if size > limits.MOST_BYTES:
        raise ZslbenchError(f"it is larger than the limit of {limits.MOST_BYTES >> 30} GiB.")
