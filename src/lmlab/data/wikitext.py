"""MediaWiki markup to the prose that a reader sees.

Most of an article's markup is references, templates and tables, none of it prose. Dropping these before the parser
sees them makes it several times faster.
"""

import re
from collections.abc import Set

_MOST_OPEN = 1000
_UNSEEN = re.compile(r"<!--.*?-->|<(ref|references|math|gallery|table)\b[^<>]*?(?:/>|>.*?</\1\s*>)", re.S | re.I)
_TEMPLATE = re.compile(r"(\{\{)|\}\}")
_TABLE = re.compile(r"^[ :]*(\{\|)|^ *\|\}", re.M)
_STYLE = re.compile(r"'{2,}|__[A-Z]+__")
_PLAIN_LINK = re.compile(r"\[\[(?:[^\[\]|:\n]+\|)?([^\[\]|:\n]+)\]\]")
_PICTURE = re.compile(r"[^:]+:.*\.(jpe?g|png|svg|gif)", re.I)  # under any alias of the file namespace
_OTHER_LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z]+)*:")
_EMPTY_BRACKETS = re.compile(r" ?\([ ,;]*\)")
_SPACES = re.compile(r"[ \t]{2,}")
_BLANK_LINES = re.compile(r"\n{3,}")


def plain_text(markup: str, hidden: Set[str]) -> str | None:
    """`hidden` names, in lower case, the namespaces whose links are not part of the text: files and categories.

    None if too much is left open: each opening would send the search for its end through all the rest.
    """
    import mwparserfromhell

    if _left_open(markup, "<!--", "-->") or _left_open(markup, "<ref", "</ref", "/>"):
        return None
    markup = _drop_nested(_drop_nested(_UNSEEN.sub("", markup), _TEMPLATE), _TABLE)
    if _left_open(markup, "[", "]") or _left_open(markup, "<", "</", "</", "/>", "<br", "<li"):  # </b> ends <b> too.
        return None
    code = mwparserfromhell.parse(_PLAIN_LINK.sub(r"\1", _STYLE.sub("", markup)), skip_style_tags=True)
    for link in code.filter_wikilinks():
        target = str(link.title).strip()
        namespace, colon, _ = target.partition(":")
        elsewhere = _PICTURE.fullmatch(target) or (not link.text and _OTHER_LANGUAGE.match(target))
        if elsewhere or (colon and namespace.strip().casefold() in hidden):
            link.title, link.text = "", None
    text = code.strip_code().encode(errors="ignore").decode()  # An entity can spell half of a character.
    text = _SPACES.sub(" ", _EMPTY_BRACKETS.sub("", text))
    return _BLANK_LINES.sub("\n\n", "\n".join(line.strip() for line in text.split("\n"))).strip()


def _left_open(markup: str, opening: str, *endings: str) -> bool:
    return (count := markup.count(opening)) > _MOST_OPEN and count - sum(map(markup.count, endings)) > _MOST_OPEN


def _drop_nested(markup: str, brackets: re.Pattern[str]) -> str:
    """Remove what lies between matching brackets. The pattern's first group is the opening one."""
    kept, opened, position = [], [], 0
    for bracket in brackets.finditer(markup):
        kept.append(markup[position : bracket.start()])
        position = bracket.end()
        if bracket[1]:
            opened.append(len(kept))
        elif opened:
            del kept[opened.pop() :]
    return "".join(kept) + markup[position:]
