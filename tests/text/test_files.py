import pytest

from voicecloning.contracts import InputError
from voicecloning.settings import MAX_TEXT_CHARACTERS
from voicecloning.text.files import read_text

TEXT = "“We’ll go,” she said.\n\nThe café took £5 – or so.\n"


@pytest.fixture
def read(tmp_path):
    def read(data):
        path = tmp_path / "story.txt"
        path.write_bytes(data)
        return read_text(path)

    return read


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding",
    [
        "utf-8",
        "utf-8-sig",
        "utf-16",
        "utf-16-le",
        "utf-16-be",
        "utf-32",
        "utf-32-be",
        "cp1252",
        "mac_roman",
    ],
)
def test_encodings_and_line_ends(read, encoding, line_end):
    assert read(TEXT.replace("\n", line_end).encode(encoding)) == TEXT


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("text", ["Hi", "Olé"])
def test_a_file_of_one_word(read, text, encoding):
    assert read(text.encode(encoding)) == text


def test_utf8_with_a_stray_windows_byte(read):
    assert read(TEXT.encode() + "naïve".encode("cp1252")) == TEXT + "naïve"


def test_another_scripts_legacy_encoding(read):
    text = "Сегодня очень хорошая погода, и мы пойдём гулять в парк."
    assert read(text.encode("cp1251")) == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"%PDF-1.7 words", "a PDF"),
        (b"PK\x03\x04words", "Word"),
        (b"{\\rtf1 words}", "RTF"),
        (bytes(range(256)) * 4, "not a text file"),
        (b"\xff\xfeH\x00i", "damaged"),
        (b"a" * (4 * MAX_TEXT_CHARACTERS + 5), "limit"),
    ],
    ids=["pdf", "word", "rtf", "binary", "cut short", "too long"],
)
def test_refusals_name_the_file_and_the_cause(read, data, message):
    with pytest.raises(InputError, match=f"story.txt .*{message}"):
        read(data)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"Can't read .*absent\.txt"):
        read_text(tmp_path / "absent.txt")
