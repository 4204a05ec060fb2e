"""Comparing texts by the words that are said, however they are written."""

import re

from voicecloning.text.spoken import spoken_form


def words(text: str) -> list[str]:
    return re.findall(r"[\w']+", spoken_form(text).lower())


def word_error_rate(wanted: str, heard: str) -> float:
    from rapidfuzz.distance import Levenshtein

    wanted_words = words(wanted)
    return Levenshtein.distance(wanted_words, words(heard)) / max(len(wanted_words), 1)
