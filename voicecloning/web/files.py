"""The temporary files of the page: what browsers upload, play and download."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from voicecloning.contracts import InputError

_GRADIO_FOLDER = "GRADIO_TEMP_DIR"


@contextmanager
def served_folder() -> Iterator[Path]:
    """A private folder that Gradio uploads to and serves from, removed with all that is in it."""
    before = os.environ.get(_GRADIO_FOLDER)
    with tempfile.TemporaryDirectory(prefix="voicecloning-", ignore_cleanup_errors=True) as folder:
        root = Path(folder).resolve()
        os.environ[_GRADIO_FOLDER] = str(root)
        try:
            yield root
        finally:
            if before is None:
                del os.environ[_GRADIO_FOLDER]
            else:
                os.environ[_GRADIO_FOLDER] = before


class Scratch:
    """One browser tab's files. Each has a folder to itself, so names never clash."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = Path(tempfile.mkdtemp(prefix="tab-", dir=root))

    def new(self, name: str) -> Path:
        # Some systems sweep old temporary folders from under a server that runs for days.
        self._folder.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._folder)) / name

    def claim(self, uploads: Iterable[str]) -> list[Path]:
        """Move uploads in. The browser names them, so anything but an upload is refused."""
        claimed: list[Path] = []
        for upload in (Path(name).resolve() for name in dict.fromkeys(uploads)):
            if upload.parent.parent != self._root or not upload.is_file():
                self.discard(*claimed)
                raise InputError("The upload didn't arrive. Choose the file again.")
            claimed.append(upload.replace(self.new(upload.name)))
        return claimed

    def discard(self, *paths: Path) -> None:
        for path in paths:
            shutil.rmtree(path.parent, ignore_errors=True)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def url_of(path: Path) -> str:
    """Relative to the page, so that it holds behind a proxy. The login covers this route."""
    return f"gradio_api/file={quote(path.as_posix())}"
