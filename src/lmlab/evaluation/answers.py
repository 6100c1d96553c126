"""An answer against the right ones, as SQuAD scores it (Rajpurkar et al., 2016, 2018): by the words that they share.

Case, ASCII punctuation and articles are ignored. Chinese has no spaces, so there each character is a word, as are
runs of other letters or digits, and all punctuation is ignored.
"""

import re
import string
import unicodedata
from collections import Counter

from lmlab.data.records import Question
from lmlab.text.words import HAN

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_HAN = re.compile(f"[{HAN}]")


def score_answer(answer: str, question: Question) -> tuple[float, float]:
    """Exact match and F1, each against the right answer that suits it best. Where there is none, silence is right."""
    texts = [span.text for span in question.answers]
    words = _chinese_words if any(map(_HAN.search, [question.question, *texts])) else _english_words
    given, right = words(answer), [each for each in map(words, texts) if each] or [[]]
    return float(given in right), max(_overlap(given, each) for each in right)


def _english_words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def _chinese_words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).lower().translate(_PUNCTUATION)  # Full-width digits are digits.
    return _HAN.sub(r" \g<0> ", "".join(char for char in text if unicodedata.category(char)[0] != "P")).split()


def _overlap(given: list[str], right: list[str]) -> float:
    return 1.0 if given == right else 2 * (Counter(given) & Counter(right)).total() / (len(given) + len(right))
