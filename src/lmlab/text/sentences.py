"""Where sentences end, in English, Chinese and languages that are punctuated like them."""

import re
from itertools import pairwise

_END = re.compile(r"""[.!?]+["'”’“»)]*(?=\s+(\S))|[。！？]+[”’」』）]*|\n""")
# Initials, ordinals and titles.
_SHORTENED = re.compile(r"(?:\b[A-Za-z]|\b\d\d?|\b(?:Mrs?|Ms|[DJSN]r|Prof|[SM]t|No|vs))\.$")


def split_sentences(text: str) -> list[str]:
    """End to end they are the text. In doubt it does not cut."""
    ends = [match.end() for match in _END.finditer(text) if _ends_sentence(match)]
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)]) if start < end]


def _ends_sentence(match: re.Match[str]) -> bool:
    before = match.string[max(0, match.start() - 5) : match.end()]
    # Text with its punctuation split off may be all in lower case.
    goes_on = match[1] and match[1].islower() and not before.endswith(f" {match[0]}")
    return not goes_on and not _SHORTENED.search(before)
