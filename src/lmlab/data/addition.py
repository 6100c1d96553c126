"""Sums with and without written steps, on which a scratchpad can be seen to help (Nye et al., 2021)."""

from random import Random

from lmlab.data.records import FINAL, Dialogue
from lmlab.text.chat import Message

PROBLEMS = 200_000


def sums(terms: int, digits: int, steps: bool, count: int, seed: int) -> list[Dialogue]:
    """Different ones. The steps take the columns from the right: the carry, then each digit with the total so far."""
    low, draw = 10 ** (digits - 1), Random(seed)
    problems = dict.fromkeys(tuple(draw.randrange(low, 10 * low) for _ in range(terms)) for _ in range(count))
    records = []
    for numbers in problems:
        written, total = "", 0
        for place in range(digits * steps):
            total //= 10
            written += str(total)
            for digit in (number // 10**place % 10 for number in numbers):
                total += digit
                written += f"+{digit}={total:02}"
            written += " "
        answer = f"{written}{FINAL} " * steps + str(sum(numbers))
        records.append(Dialogue((Message("user", "+".join(map(str, numbers)) + "="), Message("assistant", answer))))
    return records
