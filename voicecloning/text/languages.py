"""Telling which language a text is in, so that an engine isn't given one that it lacks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import TYPE_CHECKING

from voicecloning.contracts import InputError
from voicecloning.text.characters import simplify
from voicecloning.text.english.lexicon import FUNCTION_WORDS, is_listed
from voicecloning.text.english.rules import table, word_set

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_LATIN = table(
    """en=English, fr=French, de=German, es=Spanish, it=Italian, pt=Portuguese, nl=Dutch,
    sv=Swedish, da=Danish, no=Norwegian, fi=Finnish, is=Icelandic, pl=Polish, cs=Czech, sk=Slovak,
    sl=Slovene, hr=Croatian, hu=Hungarian, ro=Romanian, tr=Turkish, az=Azerbaijani, et=Estonian,
    lv=Latvian, lt=Lithuanian, sq=Albanian, ca=Catalan, eu=Basque, cy=Welsh, ga=Irish, la=Latin,
    id=Indonesian, tl=Tagalog, vi=Vietnamese, sw=Swahili, so=Somali, zu=Zulu, yo=Yoruba, ha=Hausa"""
)
# By the first word of a letter's Unicode name: the languages written in that script.
_SCRIPTS = {
    script: table(languages)
    for script, languages in {
        "CJK": "zh=Chinese",
        "HIRAGANA": "ja=Japanese",
        "KATAKANA": "ja=Japanese",
        "HANGUL": "ko=Korean",
        "GREEK": "el=Greek",
        "HEBREW": "he=Hebrew",
        "THAI": "th=Thai",
        "CYRILLIC": "ru=Russian, uk=Ukrainian, bg=Bulgarian, sr=Serbian, kk=Kazakh",
        "ARABIC": "ar=Arabic, fa=Persian, ur=Urdu",
        "DEVANAGARI": "hi=Hindi, mr=Marathi, ne=Nepali",
        "BENGALI": "bn=Bengali",
        "GURMUKHI": "pa=Punjabi",
        "TAMIL": "ta=Tamil",
        "TELUGU": "te=Telugu",
        "ETHIOPIC": "am=Amharic",
        "MYANMAR": "my=Burmese",
    }.items()
}
_NAMES = _LATIN | {code: name for names in _SCRIPTS.values() for code, name in names.items()}
# Function words, less those that are common in other languages too.
_ENGLISH = FUNCTION_WORDS - word_set(
    "a an i in is me am as so on do to at for per via was will her has he"
)
# Common words of other languages that the dictionary lists too, mostly as names.
_FOREIGN = word_set(
    """le la les un une des du de et est je tu il elle nous vous que qui pas sur dans avec pour ce
    mon ma au tout bonjour merci el los las y es en mi por para con una muy yo se su del hola
    gracias buenos der die das und ich ein eine nicht mit sie wir bin den dem zu auf di che non
    sono e o os um uma com em eu da het een ik van och og jag er det na til jest
    qué más días todos"""
)
_WORDS = r"[^\W\d_]+"
_SAMPLE = 2000


def find_languages(sentences: Sequence[str], available: Collection[str]) -> list[str]:
    """The language to read each sentence in. Refuse a text that needs one not in `available`.

    A few foreign sentences in Latin letters are read as English, as a narrator would read them.
    Another script can't be, and leaving it out would lose words.
    """
    codes = {code.lower().replace("_", "-").partition("-")[0] for code in available}
    simple = [simplify(sentence) for sentence in sentences]
    found = [_by_script(sentence, codes) for sentence in simple]
    latin = [sentence for sentence, code in zip(simple, found, strict=True) if code is None]
    main = _latin_language(latin)
    if latin and main not in codes and any(re.search(_WORDS, sentence) for sentence in latin):
        raise _refusal(f"The text seems to be in {_NAMES[main]}", codes)
    return [code or main for code in found]


def _by_script(sentence: str, available: set[str]) -> str | None:
    if sentence.isascii():
        return None
    letters = [letter for letter in sentence if letter.isalpha() and letter > "\u036f"]
    scripts = Counter(filter(None, map(_script, letters)))
    # A Greek letter or two is a symbol, as in 2πr or 5 μm.
    if not re.search(r"[Ͱ-Ͽἀ-῿]{3}", sentence):
        del scripts["GREEK"]
    if not scripts:
        return None
    if "CJK" in scripts and (kana := scripts.keys() & {"HIRAGANA", "KATAKANA"}):
        scripts[kana.pop()] += scripts.pop("CJK")
    for script, _ in scripts.most_common():
        languages = _SCRIPTS.get(script, {})
        if available.isdisjoint(languages) and not (script == "CJK" and "ja" in available):
            raise _refusal(f"The text has {_describe(script, sentence)}", available)
    languages = _SCRIPTS[scripts.most_common(1)[0][0]]
    # Only a run of kanji, read by an engine that has Japanese alone, has no match here.
    return next((code for code in languages if code in available), "ja")


@cache
def _script(letter: str) -> str:
    script = re.split("[ -]", unicodedata.name(letter, "LATIN"))[0]
    if script == "IDEOGRAPHIC":
        return "CJK"
    is_symbol = unicodedata.category(letter) == "Lm" or "\u2100" <= letter <= "\u214f"
    return "" if script == "LATIN" or is_symbol else script


def _describe(script: str, sentence: str) -> str:
    start = next(i for i, c in enumerate(sentence) if c.isalpha() and _script(c) == script)
    start = sentence.rfind(" ", max(0, start - 8), start) + 1 or max(0, start - 8)
    quotation = f"“{sentence[start : start + 24].strip()}”"
    languages = _SCRIPTS.get(script, {})
    if len(languages) == 1:
        return f"{next(iter(languages.values()))} in it ({quotation})"
    likely = f", probably {languages[_rank(sentence, languages)[0][0]]}" if languages else ""
    return f"{script.title()} script in it{likely} ({quotation})"


def _latin_language(sentences: Sequence[str]) -> str:
    doubtful = [sentence for sentence in sentences if _lacks_english(sentence)]
    if sum(map(len, doubtful)) <= 0.6 * sum(map(len, sentences)):
        return "en"
    sample = " ".join(doubtful)[:_SAMPLE]
    if not _has_foreign_words(sample):
        return "en"
    ranked = _rank(sample, _LATIN)
    (best, share), english = ranked[0], dict(ranked)["en"]
    return best if share > 0.45 and english < 0.01 else "en"


def _lacks_english(sentence: str) -> bool:
    words = re.findall(_WORDS, sentence.lower())
    return 7 * sum(word in _ENGLISH for word in words) < len(words)


def _has_foreign_words(text: str) -> bool:
    """A cheap test that spares English the classifier, which is slow to load and trips on names."""
    words = re.findall(_WORDS, text.lower() if text.isupper() else text)
    common = [word.lower() for word in words[:1]] + [word for word in words[1:] if word.islower()]
    if len(words) < 3 or len(common) < 2:
        return False
    if 5 * sum(word.endswith(("ed", "ing", "ly")) and is_listed(word) for word in common) >= len(
        common
    ):
        return False
    foreign = set(filter(_is_foreign, common))
    return len(foreign) >= 2 and 3 * len(foreign) >= len(set(common))


def _is_foreign(word: str) -> bool:
    # The dictionary has loan words such as "crème". They are seldom very short, and their
    # accents are Western European.
    has_foreign_accent = max(word) > "ÿ" or (len(word) < 3 and not word.isascii())
    return has_foreign_accent or word in _FOREIGN or not is_listed(word)


def _rank(text: str, languages: Collection[str]) -> list[tuple[str, float]]:
    """These languages, likeliest first, with probabilities that sum to one."""
    scores = [item for item in _classifier().rank(text[:_SAMPLE].lower()) if item[0] in languages]
    total = sum(score for _, score in scores) or 1
    return [(code, score / total) for code, score in scores]


@cache
def _classifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _refusal(finding: str, available: set[str]) -> InputError:
    names = ", ".join(sorted(_NAMES.get(code, code) for code in available))
    return InputError(
        f"{finding}, and this engine speaks only {names}. Translate that text or take it out."
    )
