"""Reading a text file, whatever its encoding and line ends."""

import codecs
import re
from pathlib import Path

from voicecloning.contracts import InputError
from voicecloning.settings import MAX_TEXT_CHARACTERS
from voicecloning.text.characters import clean

# UTF-32's marks come first because the little-endian one begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ZERO_PATTERNS = {
    "x0x0": "utf-16-le",
    "0x0x": "utf-16-be",
    "x000": "utf-32-le",
    "000x": "utf-32-be",
}
_DOCUMENTS = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a Word, EPUB or other zipped document",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"{\\rtf": "a rich text (RTF) document",
}
_OTHER_SCRIPTS = (
    *("cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5", "cp932", "euc_jp", "cp949"),
)
_MOST_BYTES = 4 * MAX_TEXT_CHARACTERS + 4
_REMEDY = "Save it as plain text in UTF-8, or paste its words."


def read_text(path: Path | str) -> str:
    """The text of a file, with Unix line ends. Raises InputError if it holds none."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Can't read {path}: {error.strerror or error}. Give the path of a text file."
        ) from error
    for signature, kind in _DOCUMENTS.items():
        if data.startswith(signature):
            raise InputError(f"{path.name} is {kind}. {_REMEDY}")
    if len(data) > _MOST_BYTES:
        raise InputError(
            f"{path.name} is over the limit of {MAX_TEXT_CHARACTERS:,} characters. "
            "Split it into parts, such as chapters."
        )
    try:
        text = _decode(data).rstrip("\x00\x1a")
    except UnicodeError as error:
        raise InputError(f"{path.name} is damaged or is not a text file. {_REMEDY}") from error
    if 50 * len(re.findall("[\x00-\x08\x0e-\x1a]", text)) > len(text):
        raise InputError(f"{path.name} is not a text file. {_REMEDY}")
    return clean(text)


def _decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding)
    if b"\x00" in data and (wide := _wide_encoding(data)):
        return data.decode(wide)
    data = data.removeprefix(codecs.BOM_UTF8)
    text = data.decode("utf-8", "surrogateescape")
    strays = len(re.findall("[\udc80-\udcff]", text))
    if 2 * strays > len(re.findall(r"[^\x00-\x7f]", text)):
        return data.decode(_legacy_encoding(data), "replace")
    # Text pasted together from two sources is UTF-8 with a few Windows bytes in it.
    return re.sub(
        "[\udc80-\udcff]", lambda m: bytes([ord(m[0]) - 0xDC00]).decode("cp1252", "ignore"), text
    )


def _wide_encoding(data: bytes) -> str | None:
    """Without a byte order mark, UTF-16 and UTF-32 show in where their zero bytes fall."""
    sample = data[:4096].rstrip(b"\x00") + b"\x00"
    zeros = "".join("0" if 2 * sample[i::4].count(0) > len(sample[i::4]) else "x" for i in range(4))
    return _ZERO_PATTERNS.get(zeros)


def _legacy_encoding(data: bytes) -> str:
    high = sum(len(run) for run in re.findall(rb"[\x80-\xff]{3,}", data))
    if high > len(re.findall(rb"[A-Za-z]", data)) / 2:
        from charset_normalizer import from_bytes

        # Whole words of high bytes are another script. Detectors misjudge Western text, where
        # such bytes are few, so that is decided below.
        if guess := from_bytes(data, cp_isolation=list(_OTHER_SCRIPTS)).best():
            return guess.encoding
    # Inside a word, these bytes are an old Mac's apostrophe and accents, and unlikely on Windows.
    mac = len(re.findall(rb"[a-z][\xd5\x8e\x8f\x88\x8d\x9f]|(?<![^\s])\xd2[A-Za-z]", data))
    windows = len(re.findall(rb"[a-z][\x92\xe0-\xfc]|(?<![^\s])\x93[A-Za-z]", data))
    return "mac_roman" if mac > windows else "cp1252"
