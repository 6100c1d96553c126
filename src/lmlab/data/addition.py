"""Sums with and without written steps, on which a scratchpad can be seen to help (Nye et al., 2021)."""

from random import Random

from lmlab.data.records import FINAL, Dialogue
from lmlab.text.chat import Message

PROBLEMS = 200_000


def sums(digits: int, steps: bool, count: int, seed: int) -> list[Dialogue]:
    """Different ones, of two numbers with so many digits. A step is a column: its digits, the carry, and their sum."""
    low, draw = 10 ** (digits - 1), Random(seed)
    problems = dict.fromkeys((draw.randrange(low, 10 * low), draw.randrange(low, 10 * low)) for _ in range(count))
    records = []
    for first, second in problems:
        written, carry = "", 0
        for one, other in zip(str(first)[::-1], str(second)[::-1], strict=True) if steps else ():
            total = int(one) + int(other) + carry
            written, carry = f"{written}{one}+{other}+{carry}={total:02} ", total // 10
        answer = f"{written}{FINAL} {first + second}" if steps else str(first + second)
        records.append(Dialogue((Message("user", f"{first}+{second}="), Message("assistant", answer))))
    return records
