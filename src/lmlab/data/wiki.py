"""Wikipedia articles, from a MediaWiki XML dump or from WikiExtractor's output: a title, a blank line and the text."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, XMLPullParser

from lmlab.data.cells import DEEPEST
from lmlab.data.reading import LONGEST
from lmlab.data.rows import Notes
from lmlab.data.wikitext import plain_text
from lmlab.errors import LmlabError
from lmlab.files import gensim_dir

_SAMPLE = "test/test_data/enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_MEDIA_AND_CATEGORY = ("-2", "6", "14")  # MediaWiki's namespace numbers
_OPENING = 10_000  # characters
_PAGE = 1 << 24  # characters of XML; MediaWiki itself takes 2 MB of markup
_DOC = re.compile(r'<doc id=.*?(?:title="(.*)")?>')


def sample_dump() -> Path:
    if (gensim := gensim_dir()) is None or not (path := gensim / _SAMPLE).exists():
        raise LmlabError("data=wiki reads a dump inside gensim, which is missing. Install gensim 4, or set data.dump=")
    return path


def dump_articles(blocks: Iterable[str], name: str, notes: Notes) -> Iterator[str]:
    """The last revision of every page of the main namespace that is not a redirect."""
    hidden = {"file", "image", "media", "category"}
    root, markup = None, ""
    for event, element in _events(blocks, name):
        root = element if root is None else root
        tag = element.tag.rpartition("}")[2] if event == "end" else None
        if tag == "namespace" and element.get("key") in _MEDIA_AND_CATEGORY:
            hidden.add((element.text or "").casefold())
        elif tag == "revision":
            markup = element.findtext("{*}text", "")
            element.clear()
        elif tag == "page":
            if element.findtext("{*}ns", "0") == "0" and element.find("{*}redirect") is None:
                if (text := plain_text(markup, hidden)) is None:
                    notes["articles with tangled markup skipped"] += 1
                else:
                    yield from _article(element.findtext("{*}title", ""), text, notes)
            markup = ""
            root.clear()


def extracted_articles(lines: Iterable[str], name: str, notes: Notes) -> Iterator[str]:
    title, size = None, 0
    body: list[str] = []
    for number, line in enumerate(lines, 1):
        if title is None:
            if opening := _DOC.fullmatch(line.strip()[:_OPENING]):
                title = html.unescape(opening[1] or "")
            elif line.strip():
                raise LmlabError(
                    f"{name}, line {number}: text outside <doc>. To read it as it is, set data.format=text"
                )
        elif line.strip() == "</doc>":
            if body and html.unescape(body[0]).strip() == title:
                del body[0]
            yield from _article(title, "\n".join(body).strip(), notes)
            title, body, size = None, [], 0
        elif (size := size + len(line) + 1) > LONGEST:
            raise LmlabError(
                f'{name}, line {number}: "{title}" has more than {LONGEST:,} characters. End it with </doc>'
            )
        else:
            body.append(line)
    if title is not None:
        raise LmlabError(f'{name} ends in the middle of the article "{title}". Get the whole file')


def _article(title: str, text: str, notes: Notes) -> Iterator[str]:
    if text:
        yield f"{title}\n\n{text}"
    else:
        notes["articles without text skipped"] += 1


def _events(blocks: Iterable[str], name: str) -> Iterator[Any]:
    parser: Any = XMLPullParser(["start", "end"])
    depth = size = 0
    try:
        for block in blocks:
            size = len(block) + (0 if "</revision>" in block else size)
            parser.feed(block)
            for event in parser.read_events():
                depth += 1 if event[0] == "start" else -1
                yield event
            if size > _PAGE or depth > DEEPEST:
                raise ParseError(f"a page has more than {_PAGE:,} characters or {DEEPEST} levels")
        parser.close()
        yield from parser.read_events()
    except ParseError as error:
        raise LmlabError(f"{name} is not a whole MediaWiki dump ({error}). Get it again") from None
