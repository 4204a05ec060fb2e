"""Text to a script: the sentences to say and the pauses between them."""

import re
import textwrap
from collections.abc import Sequence

from voicecloning.contracts import InputError, Script, Sentence
from voicecloning.text.spoken import spoken_form


def make_script(
    text: str, *, languages: Sequence[str] = ("en",), longest_sentence: int = 300
) -> Script:
    sentences = tuple(
        Sentence(part, piece, 0.3)
        for part in re.split(r"(?<=[.!?])\s+", text.strip())
        if any(character.isalnum() for character in part)
        for piece in textwrap.wrap(spoken_form(part), longest_sentence)
    )
    if not sentences:
        raise InputError("The text has no words to say. Type or paste some words.")
    return Script(sentences)
