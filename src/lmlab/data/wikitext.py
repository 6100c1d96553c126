"""MediaWiki markup to the prose that a reader sees.

Most of an article's markup is references, templates and tables, none of it prose. Dropping these before the parser
sees them makes it several times faster.
"""

import re
from collections.abc import Set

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


def plain_text(markup: str, hidden: Set[str]) -> str:
    """`hidden` names, in lower case, the namespaces whose links are not part of the text: files and categories."""
    import mwparserfromhell

    markup = _drop_nested(_drop_nested(_UNSEEN.sub("", markup), _TEMPLATE), _TABLE)
    code = mwparserfromhell.parse(_PLAIN_LINK.sub(r"\1", _STYLE.sub("", markup)), skip_style_tags=True)
    for link in code.filter_wikilinks():
        target = str(link.title).strip()
        namespace, colon, _ = target.partition(":")
        elsewhere = _PICTURE.fullmatch(target) or (not link.text and _OTHER_LANGUAGE.match(target))
        if elsewhere or (colon and namespace.strip().casefold() in hidden):
            link.title, link.text = "", None
    text = _SPACES.sub(" ", _EMPTY_BRACKETS.sub("", code.strip_code()))
    return _BLANK_LINES.sub("\n\n", "\n".join(line.strip() for line in text.split("\n"))).strip()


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
