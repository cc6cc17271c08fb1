"""Stores numbers exactly in four bytes each, where they have few digits, as most real data does.

A word holds a number's digits as a signed integer, and below them how many follow the point.
"""

import numpy as np

from rillet.events.values import EXACT_POWERS
from rillet.kernels import F64, I32, kernel

_PLACE_BITS = 4
_ESCAPE = 2**_PLACE_BITS - 1
"""In place of the places: the number is the next of those that do not fit."""
_DIGITS_BELOW = 2.0 ** (31 - _PLACE_BITS)
_MAX_ESCAPED_SHARE = 1 / 3
_FRACTION_BITS, _EXPONENTS, _EXPONENT_BIAS = 52, 2048, 1023
_SCALES = EXACT_POWERS[:_ESCAPE].copy()


def _places_by_exponent() -> I32:
    """The most that leave room for the digits of any float64 with that exponent."""
    bits_below = np.arange(_EXPONENTS) - _EXPONENT_BIAS + 1
    spare_digits = (np.log2(_DIGITS_BELOW) - bits_below) * np.log10(2)
    places: I32 = np.clip(np.floor(spare_digits), 0, _ESCAPE - 1).astype(np.int32)
    return places


_PLACES = _places_by_exponent()


@kernel
def _narrow(numbers: F64, words: I32, escaped: F64) -> int:
    """Returns how many numbers do not fit, and stops once `escaped` cannot hold them."""
    count = 0
    for at in range(len(numbers)):
        number = numbers[at]
        bits = np.float64(number).view(np.uint64)
        places = _PLACES[(bits >> np.uint64(_FRACTION_BITS)) & np.uint64(_EXPONENTS - 1)]
        scale = _SCALES[np.uint32(places)]
        # Adding zero makes -0.0 fail the test, as an integer could not bring its sign back.
        digits = np.rint(number * scale) + 0.0
        if abs(digits) < _DIGITS_BELOW and np.float64(digits / scale).view(np.uint64) == bits:
            words[at] = (int(digits) << _PLACE_BITS) | places
        elif count < len(escaped):
            words[at], escaped[count] = _ESCAPE, number
            count += 1
        else:
            return count + 1
    return count


def narrowed(numbers: F64) -> tuple[I32, F64] | None:
    """A word for each number, and the numbers that do not fit. None if too many do not."""
    words = np.empty(len(numbers), np.int32)
    escaped = np.empty(int(len(numbers) * _MAX_ESCAPED_SHARE))
    count = _narrow(numbers, words, escaped)
    return (words, escaped[:count]) if count <= len(escaped) else None


def widened(words: I32, escaped: F64) -> F64:
    places = words & _ESCAPE
    numbers: F64 = (words >> _PLACE_BITS) / _SCALES.take(places, mode="clip")
    if len(escaped):
        numbers[places == _ESCAPE] = escaped
    return numbers
