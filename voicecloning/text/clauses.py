"""Cutting a sentence that is too long for the engine where a reader would take a breath."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from voicecloning.text.english.lexicon import (
    AUXILIARIES,
    CONJUNCTIONS,
    DETERMINERS,
    PREPOSITIONS,
)

_LEADING_ON = DETERMINERS | PREPOSITIONS | CONJUNCTIONS | AUXILIARIES


def split_clauses(
    sentence: str, say: Callable[[str], str], longest: int
) -> Iterator[tuple[str, str]]:
    """Yield parts of the sentence with their spoken forms, none of which exceeds `longest`.

    Only a window of the sentence is read at a time, so the work is linear in its length.
    """
    start = 0
    while start < len(sentence):
        room = longest
        while True:
            end = _cut(sentence, start, room)
            part = sentence[start:end].strip()
            spoken = say(part)
            if end < len(sentence) and spoken[-1:].isalpha() and longest > 1:
                # Without a comma the voice would fall, as if the sentence were over.
                spoken += ","
            if len(spoken) <= longest or end - start == 1:
                break
            # A word is cut only when it is too long by itself.
            first_word = re.match(r"\s*\S+(?=\s+\S)", sentence[start:end])
            shortest = first_word.end() if first_word else 1
            room = max(shortest, min(end - start - 1, (end - start) * longest // len(spoken)))
        yield part, spoken
        start = end


def _cut(sentence: str, start: int, room: int) -> int:
    """The best place to end a part of at most `room` characters."""
    remaining = len(sentence) - start
    if remaining <= room:
        return len(sentence)
    # Two parts of like length sound better than a long one and a stub.
    ideal = remaining / 2 if remaining < 1.6 * room else 0.8 * room
    window = sentence[start : start + room + 30]
    tokens = list(re.finditer(r"[^\s—，、；]+[—，、；]*|[—，、；]+", window))
    places = [
        (_strength(token[0], following[0]) - 4 * abs(token.end() - ideal) / room, token.end())
        for token, following in pairwise(tokens)
        if token.end() <= room
    ]
    if places:
        return start + max(places)[1]
    marks = [mark.start() for mark in re.finditer(r"(?<=\w)[^\w\s]", window[: room + 1])]
    return start + (marks[-1] if marks else room)


def _strength(word: str, following: str) -> float:
    last = word.rstrip("\"'”’")[-1:]
    if last and last in ";:—–；":
        return 4
    if last and last in ",)，、":
        is_inside_date = re.fullmatch(r"\d\d?[a-z]*, \d{4}\W*", f"{word} {following}")
        return -2 if is_inside_date else 3 + 0.5 * (following.lower() in CONJUNCTIONS)
    # "$3 million", "Dr. Reed" and "Henry VIII" are read rightly only when they are whole.
    leads_name = following[0].isupper() and following != "I" and not word.isupper()
    if last == "." or leads_name or re.search(r"\d", word + following):
        return -2
    if word.lower() in _LEADING_ON:
        return -1
    if following.lower() in CONJUNCTIONS:
        return 2
    return 1 if following.lower() in PREPOSITIONS - {"of"} else 0
