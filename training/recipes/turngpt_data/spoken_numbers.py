"""English numbers as people say them. Speech recognisers write some in digits and some in words."""

import random
import re

_SMALL = [
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_TELEPHONE = re.compile(r"(?<![\w.,])\d(?:[ -]?\d){6,13}(?!\w)")
_NUMBER = re.compile(r"(?<![\w.,])\d{1,3}(?!\w|[.,]\d)")


def spell_numbers(text: str, rng: random.Random) -> str:
    """Spell out telephone numbers digit by digit, and whole numbers below a thousand in words.

    `rng` chooses between "zero" and "oh" for each telephone number.
    """

    def digits(found: re.Match[str]) -> str:
        zero = rng.choice(["zero", "oh"])
        return " ".join(spell_digit(char, zero) for char in found[0] if char.isdecimal())

    return _NUMBER.sub(lambda found: _spell(int(found[0])), _TELEPHONE.sub(digits, text))


def spell_digit(digit: str, zero: str) -> str:
    """Return a digit's name, which for 0 is `zero`."""
    return _SMALL[int(digit)] if int(digit) else zero


def _spell(number: int) -> str:
    """Return the English words for a number from 0 to 999."""
    if number < 20:
        return _SMALL[number]
    if number < 100:
        first, rest = _TENS[number // 10 - 2], number % 10
    else:
        first, rest = f"{_SMALL[number // 100]} hundred", number % 100
    return f"{first} {_spell(rest)}" if rest else first
