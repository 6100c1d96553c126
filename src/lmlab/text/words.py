"""Cutting raw text into words as a tagger's training file did.

Files differ in habit: one has "do n't" and "well - known", another "don't" and "well-known". So text is cut where the
training file mostly cuts, and the pieces are joined again where they spell a word that it kept whole, such as "Mr.".
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import Literal, Self

from msgspec.structs import replace

from lmlab.specs import Spec

HAN = "\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
UNSPACED = re.compile(f"[{HAN}\u3000-\u30ff\uff00-\uffef]")  # with kana, and the wide punctuation

Cut = Literal["punctuation", "clitic", "hyphen", "slash", "handle"]
Spans = list[tuple[int, int]]

_CLITIC = r"(?i:n['’]t|['’](?:s|m|d|re|ve|ll))"
# For each cut: a word that shows it made, a word that shows it not made, and the odds at which it is the file's habit.
# A hyphen or a slash also stands alone in files that never cut at one.
_EVIDENCE: dict[Cut, tuple[str, str, int]] = {
    "punctuation": (r"[,.!?;:]", r"\w{4,}[,.!?;:]", 1),
    "clitic": (_CLITIC, rf"\w+{_CLITIC}", 1),
    "hyphen": (r"-", r"[^\W\d]+(-[^\W\d]+)+", 3),
    "slash": (r"/", r"[^\W\d]+(/[^\W\d]+)+", 3),
    "handle": (r"[@#]", r"[@#]\w+", 1),
}
_MOST_KEPT = 5000
_MOST_PIECES = 8  # of a word that is kept


class WordRule(Spec, frozen=True):
    # Every character is a word; or only each Chinese one; or Chinese is cut into words by jieba.
    unit: Literal["word", "char", "segmented"] = "word"
    cuts: tuple[Cut, ...] = ("punctuation", "clitic")
    # Words that the cuts would break. Where the training file is not known, those of English news.
    kept: tuple[str, ...] = ("Mr.", "Mrs.", "Ms.", "Dr.", "Prof.", "St.", "Jr.", "Inc.", "Corp.", "Co.", "Ltd.")

    @classmethod
    def learn(cls, sentences: Iterable[Sequence[str]]) -> Self:
        sentences = list(sentences)
        counts = Counter(word for sentence in sentences for word in sentence)

        def count(pattern: str) -> int:
            return sum(map(counts.__getitem__, filter(re.compile(pattern).fullmatch, counts)))

        if count(".") > 0.99 * counts.total():  # A stray longer word does not make it a file of words.
            return cls("char", (), ())
        rule = cls(
            "segmented" if count(f"[{HAN}]{{2,}}") > 0.05 * counts.total() else "word",
            tuple(
                cut
                for cut, (made, unmade, odds) in _EVIDENCE.items()
                if count(made) + (cut in cls().cuts) > odds * count(unmade)
            ),
            (),
        )
        neighbors = Counter(pair for sentence in sentences for pair in pairwise(sentence))
        kept = []
        for word, whole in counts.most_common():
            pieces = [word[start:end] for start, end in rule.spans(word)]
            # One "it." among many an "it ." is a slip.
            if 1 < len(pieces) <= _MOST_PIECES and whole > min(neighbors[pair] for pair in pairwise(pieces)):
                kept.append(word)
        return replace(rule, kept=tuple(kept[:_MOST_KEPT]))

    def spans(self, text: str) -> Spans:
        """Where each word starts and ends. Together they hold all of the text but its white space."""
        if self.unit == "char":
            return [match.span() for match in re.finditer(r"\S", text)]
        return list(_rejoined(text, list(self._pieces(text)), _as_set(self.kept)))

    def _pieces(self, text: str) -> Iterator[tuple[int, int]]:
        for match in _piece(self.cuts).finditer(text if text.isascii() else "".join(map(_shape, text))):
            start, end = match.span()
            if match.lastgroup != "han":
                yield start, end
            elif self.unit == "segmented":
                import rjieba

                yield from pairwise(accumulate(map(len, rjieba.cut(text[start:end])), initial=start))
            else:
                yield from pairwise(range(start, end + 1))


def _rejoined(text: str, pieces: Spans, kept: frozenset[str]) -> Iterator[tuple[int, int]]:
    """From the left, the longest run of touching pieces that spells a kept word."""
    first = 0
    while first < len(pieces):
        start, last = pieces[first][0], first
        for other in range(first + 1, min(first + _MOST_PIECES, len(pieces))):
            if pieces[other - 1][1] < pieces[other][0]:
                break
            if text[start : pieces[other][1]] in kept:
                last = other
        yield start, pieces[last][1]
        first = last + 1


_as_set = lru_cache(4)(frozenset[str])


@cache
def _shape(character: str) -> str:
    """One character stands for each class that `re` lacks: 中 for Chinese, ^ above for marks, § for other symbols."""
    category = unicodedata.category(character)
    if re.match(f"[{HAN}]", character):
        return "中"
    if category[0] == "M" or category == "Cf" or "\U0001f3fb" <= character <= "\U0001f3ff":  # and emoji's skin tones
        return "\u0302"
    return "§" if category[0] in "PS" and not character.isascii() and character != "’" else character


@cache
def _piece(cuts: tuple[Cut, ...]) -> re.Pattern[str]:
    if "punctuation" not in cuts:
        return re.compile(r"(?P<han>中+)|[^\s中]+")
    letter = r"(?:[^\W中]|\u0302)"
    clitic = rf"{_CLITIC}(?!{letter})" if "clitic" in cuts else "(?!)"
    letters = rf"(?:(?!{clitic}){letter})+"
    inner = "-" * ("hyphen" not in cuts) + "/" * ("slash" not in cuts) + ".&@*'’"
    joint = rf"(?!{clitic})[{inner}]|(?<=\d)[-,:/](?=\d)"
    kinds = [
        r"(?P<han>中+)",
        r"""(?:https?://|www\.)[^\s中§<>"]*[A-Za-z0-9/=_]""",
        rf"(?:[A-Za-z]\.){{2,}}(?!{letter})",  # U.S.
        clitic,
        rf"{'' if 'handle' in cuts else '[@#]?'}{letters}(?:(?:{joint}){letters})*",
        r"[.!?]+|(?P<rule>[-*=+~<>$])(?P=rule)*",
        r"\S\u0302*",
    ]
    return re.compile("|".join(kinds))
