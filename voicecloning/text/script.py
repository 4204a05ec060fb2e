"""Text to a script: the sentences to say and the pauses between them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from voicecloning.contracts import InputError, Script, Sentence
from voicecloning.settings import MAX_TEXT_CHARACTERS
from voicecloning.text.blocks import Kind, split_blocks
from voicecloning.text.characters import clean, has_words
from voicecloning.text.clauses import split_clauses
from voicecloning.text.languages import find_languages
from voicecloning.text.sentences import split_sentences
from voicecloning.text.spoken import say_sentence

# Seconds of silence after each kind of ending.
_CLAUSE_PAUSE = 0.15
_SENTENCE_PAUSE = 0.35
_BLOCK_PAUSES = {Kind.LINE: 0.5, Kind.PARAGRAPH: 0.8, Kind.HEADING: 0.9, Kind.BREAK: 1.6}


def make_script(
    text: str, *, languages: Sequence[str] = ("en",), longest_sentence: int = 300
) -> Script:
    """Turn plain text or Markdown into sentences of at most `longest_sentence` spoken characters.

    Raises InputError if the text is too long, has no words, or needs a language that is not among
    `languages` (ISO 639-1 codes).
    """
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"The text has {len(text):,} characters, and the limit is {MAX_TEXT_CHARACTERS:,}. "
            "Split it into parts, such as chapters."
        )
    written = _written_sentences(clean(text))
    found = find_languages([sentence.text for sentence in written], languages)
    sentences: list[Sentence] = []
    for sentence, language in zip(written, found, strict=True):
        say = say_sentence if language == "en" else _without_pictures
        for part, spoken in split_clauses(sentence.text, say, longest_sentence):
            if has_words(spoken):
                sentences.append(Sentence(part, spoken, _CLAUSE_PAUSE))
        _lengthen_pause(sentences, sentence.pause_after)
    if not sentences:
        raise InputError("The text has no words to say. Type or paste some words.")
    sentences[-1] = replace(sentences[-1], pause_after=0.0)
    return Script(tuple(sentences))


def _written_sentences(text: str) -> list[Sentence]:
    """The sentences and their pauses, with `spoken` still empty."""
    sentences: list[Sentence] = []
    for block in split_blocks(text):
        for sentence in split_sentences(block.text):
            sentences.append(Sentence(_single_spaced(sentence), "", _SENTENCE_PAUSE))
        _lengthen_pause(sentences, _BLOCK_PAUSES[block.kind])
    return sentences


def _single_spaced(text: str) -> str:
    # A special space between digits stays, since it may group them.
    return re.sub(r"(?<!\d)\s+|\s+(?!\d)|\s{2,}|\t", " ", text)


def _lengthen_pause(sentences: list[Sentence], seconds: float) -> None:
    if sentences and sentences[-1].pause_after < seconds:
        sentences[-1] = replace(sentences[-1], pause_after=seconds)


def _without_pictures(text: str) -> str:
    """Other languages go to the engine as written, less emoji."""
    kept = (c for c in text if c == "°" or (unicodedata.category(c) != "So" and c != "\ufe0f"))
    return " ".join("".join(kept).split())
