"""The words that a reader would say for a piece of written English."""

import re


def spoken_form(text: str) -> str:
    from num2words import num2words

    return " ".join(re.sub(r"\d{1,12}", lambda m: f" {num2words(int(m[0]))} ", text).split())
