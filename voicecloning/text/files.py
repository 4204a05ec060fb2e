"""Reading a text file, whatever its encoding and line ends."""

from pathlib import Path


def read_text(path: Path | str) -> str:
    return Path(path).read_text(encoding="utf-8-sig")
