"""Matching a typed transcript to the stretch of a recording that was chosen."""

from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from voicecloning.contracts import Note
from voicecloning.text.characters import clean
from voicecloning.text.words import word_error_rate, words

# A difference of up to this many words is the user correcting the recogniser.
_CORRECTION = 2
_LONGEST_REWORDING = 6

_TRIMMED = Note(
    "transcript_trimmed",
    "The transcript has words that are not in the speech that was used, so they were left out.",
)
_EXTENDED = Note(
    "transcript_extended",
    "The transcript leaves out some of the speech that was used, so the words heard there were "
    "added. Check them.",
)
_REPLACED = Note(
    "transcript_replaced",
    "The transcript does not match the speech that was used, so the words that were heard took "
    "its place. Check them, and that this is the right recording.",
)


class _Place(NamedTuple):
    """A position in both texts, counted in tokens."""

    heard: int
    typed: int


def fit_transcript(typed: str, heard: str) -> tuple[str, tuple[Note, ...]]:
    """The words of the stretch, as typed wherever the user's text covers them, and what changed."""
    typed_tokens, heard_tokens = _tokens(typed), _tokens(heard)
    typed, heard = " ".join(typed_tokens), " ".join(heard_tokens)
    if not typed or not heard:
        return typed or heard, ()
    anchors = _anchors(heard_tokens, typed_tokens)
    if 5 * len(anchors) < 2 * min(len(typed_tokens), len(heard_tokens)):
        is_alike = len(typed) < 10 * len(heard) and _sound_alike(typed, heard)
        return (typed, ()) if is_alike else (heard, (_REPLACED,))

    fitted: list[str] = []
    notes: dict[Note, None] = {}
    ends = [_Place(-1, -1), *anchors, _Place(len(heard_tokens), len(typed_tokens))]
    for last, place in pairwise(ends):
        typed_gap = typed_tokens[last.typed + 1 : place.typed]
        heard_gap = heard_tokens[last.heard + 1 : place.heard]
        note = _disagreement(typed_gap, heard_gap)
        fitted += heard_gap if note else typed_gap
        fitted += typed_tokens[place.typed : place.typed + 1]
        if note:
            notes[note] = None
    return " ".join(fitted), tuple(notes)


def _tokens(text: str) -> list[str]:
    """Split at spaces. Marks that stand alone go with the word before them."""
    tokens: list[str] = []
    for token in clean(text).split():
        if _key(token):
            tokens.append(token)
        elif tokens and len(tokens[-1]) < 100:
            tokens[-1] += f" {token}"
    return tokens


@lru_cache(maxsize=1 << 14)
def _key(token: str) -> str:
    return "".join(words(token)).replace("'", "")


def _anchors(heard: list[str], typed: list[str]) -> list[_Place]:
    """The tokens on which the texts agree, in order."""
    # difflib grows the match from its longest run, so it finds a passage within a whole book.
    # An edit distance would scatter the passage's words over the book.
    matcher = SequenceMatcher(None, list(map(_key, heard)), list(map(_key, typed)), autojunk=False)
    runs = matcher.get_matching_blocks()[:-1]
    anchors = []
    for index, run in enumerate(runs):
        # A word or two far from every other match agree by chance.
        shifts = [
            other.b - other.a for other in runs[max(0, index - 1) : index + 2] if other != run
        ]
        is_near = any(abs(run.b - run.a - shift) <= _CORRECTION + 1 for shift in shifts)
        if run.size > 2 or is_near or run.size == min(len(heard), len(typed)):
            anchors += [_Place(run.a + step, run.b + step) for step in range(run.size)]
    return anchors


def _disagreement(typed: list[str], heard: list[str]) -> Note | None:
    """Why the typed words between two anchors can't stand, if they can't."""
    if len(typed) > 10 * (len(heard) + _CORRECTION):
        return _TRIMMED
    typed_text, heard_text = " ".join(typed), " ".join(heard)
    surplus = len(words(typed_text)) - len(words(heard_text))
    if typed and heard and _sound_alike(typed_text, heard_text) and abs(surplus) <= 2 * _CORRECTION:
        return None
    if abs(surplus) > _CORRECTION:
        return _TRIMMED if surplus > 0 else _EXTENDED
    return _REPLACED if min(len(typed), len(heard)) > _LONGEST_REWORDING else None


def _sound_alike(typed: str, heard: str) -> bool:
    from rapidfuzz.distance import Indel

    likeness = Indel.normalized_similarity("".join(words(typed)), "".join(words(heard)))
    return likeness >= 0.75 or word_error_rate(typed, heard) <= 0.4
