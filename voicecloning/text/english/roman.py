"""Roman numerals, which only their context tells from words and initials."""

import re

from voicecloning.text.english.lexicon import FUNCTION_WORDS
from voicecloning.text.english.numerals import cardinal, ordinal, year
from voicecloning.text.english.rules import (
    Match,
    Rules,
    text_after,
    text_before,
    word_after,
    word_before,
    word_set,
)

_COUNTED = word_set(
    """chapter chapters part parts book books volume volumes act scene section article title phase
    stage level type class grade tier episode season series round war bowl canto psalm appendix
    table figure plate schedule mark unit lesson page pages division category number apollo"""
)
_RULERS = word_set(
    """henry edward george william charles james richard john elizabeth mary anne victoria louis
    philip philippe napoleon francis frederick wilhelm otto leopold ferdinand joseph peter ivan
    nicholas alexander catherine paul pius leo benedict gregory clement innocent urban boniface
    sixtus julius alfonso carlos felipe juan isabella gustav gustaf carl christian frederik harald
    olaf margrethe robert david malcolm constantine justinian ramses ramesses thutmose amenhotep
    ptolemy cleopatra darius xerxes mehmed selim suleiman abdullah hassan rama albert rainier"""
)
_RANKS = r"\b(?:King|Queen|Pope|Emperor|Empress|Tsar|Czar|Sultan|Prince|Duke|Pharaoh) \w+ $"
_NUMERAL = r"M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})"
_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
# After these, a lone I is a numeral: the pronoun would be followed by a verb.
_NOT_VERBS = word_set("of and in was is ended began to on at by for with from or the through")


def _value(numeral: str) -> str:
    values = [_VALUES[letter] for letter in numeral.upper()]
    signed = (-a if a < b else a for a, b in zip(values, [*values[1:], 0], strict=True))
    return str(sum(signed))


def _is_pronoun(match: Match) -> bool:
    before, after = word_before(match), word_after(match)
    if text_after(match).startswith("'") and not text_after(match).startswith("'s"):
        return True
    if before == "War" or re.search(_RANKS, text_before(match)):
        return False
    if before.islower():
        return after not in ("of", "and") or before not in _COUNTED
    return bool(after) and after.lower() not in _NOT_VERBS and not after.istitle()


def _numeral(match: Match) -> str:
    numeral, before = match[0], word_before(match)
    name = before.lower()
    if not re.fullmatch(_NUMERAL, numeral) or (numeral == "I" and _is_pronoun(match)):
        return numeral
    is_small = set(numeral) <= set("IVX")
    if is_small and before[:1].isupper():
        # The V of "John V. Smith" is an initial.
        if len(numeral) == 1 and re.match(r"\. [A-Z]", text_after(match)):
            return cardinal(_value(numeral)) if name in _COUNTED else numeral
        is_ruler = name in _RULERS and (name, numeral) != ("malcolm", "X")
        is_heir = numeral in ("II", "III", "IV") and re.search(
            r"\b[A-Z](?:\.|[a-z]+) [A-Z][a-z]+ $", text_before(match)
        )
        if (
            is_ruler
            or re.search(_RANKS, text_before(match))
            or (is_heir and _has_first_name(match))
        ):
            return f"the {ordinal(_value(numeral))}"
    if name in _COUNTED:
        is_letter = numeral in ("C", "D", "L", "M") or (name == "appendix" and numeral == "X")
        is_other = numeral in ("MIX", "CD", "DC", "MD", "CV", "MC", "DIV") or (
            numeral == "XL" and name not in ("chapter", "bowl", "psalm")
        )
        return numeral if is_letter or is_other else cardinal(_value(numeral))
    if numeral.startswith(("MCM", "MDC", "MMX")) and len(numeral) > 3:
        return year(_value(numeral))
    if numeral in ("IV", "V", "VI", "XI"):
        # An IV drip and a vitamin are not Rocky IV.
        is_sequel = before.istitle() and name not in FUNCTION_WORDS and numeral != "V"
        is_heading = not text_before(match) and re.match(r"[.:)]|$", text_after(match))
        is_next = re.search(r"\b[IVX]+(?:,| and| or| to|[-–]) ?$", text_before(match))
        return cardinal(_value(numeral)) if is_sequel or is_heading or is_next else numeral
    if numeral == "I" and not text_before(match) and re.match(r"\. [A-Z][a-z]+", text_after(match)):
        return "one"
    is_plain = len(numeral) > 1 and is_small and numeral not in ("XX", "XXX")
    return cardinal(_value(numeral)) if is_plain else numeral


def _has_first_name(match: Match) -> bool:
    """Tell "John Smith III" from "Final Fantasy III"."""
    return any(
        word.lower() in _RULERS or re.fullmatch(r"[A-Z]\.", word)
        for word in text_before(match).split()[-3:-1]
    )


def _lower_case(match: Match) -> str:
    is_numeral = re.fullmatch(_NUMERAL, match[0].upper())
    is_counted = word_before(match).lower() in _COUNTED or match[0] in ("ii", "iii", "vii", "viii")
    is_marker = text_after(match).startswith(")")
    return cardinal(_value(match[0])) if is_numeral and (is_counted or is_marker) else match[0]


RULES: Rules = (
    (r"\bWW ?(II|I|1|2)\b", lambda m: f"World War {'one' if m[1] in 'I1' else 'two'}"),
    (r"(?<![\w.&/])[IVXLCDM]{1,15}(?![\w&/]|-[a-z]|\.\w)", _numeral),
    (r"(?<![\w.'])[ivx]{2,6}\b", _lower_case),
    (r"^\(i\)", "(one)"),
)
