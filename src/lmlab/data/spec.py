"""The settings under `data`. Their defaults, and a word on each, are in conf/data."""

import re
from typing import Literal

from lmlab.errors import LmlabError
from lmlab.specs import Count, Fraction, Spec

Name = str | int  # Hydra reads a name such as 2024 as a number.
Place = Name | list[Name]
Format = Literal["text", "csv", "tsv", "json", "jsonl", "parquet", "xlsx", "conll", "mediawiki", "wikiextractor"]

HELD_OUT = ("val", "test")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([KMG])B?", re.IGNORECASE)


class DataSpec(Spec, frozen=True):
    kind: Literal["wiki", "files", "hub", "addition"]
    train: Place | None
    val: Place | None
    test: Place | None
    holdout: Fraction
    holdout_bytes: Count
    unit: Literal["line", "document"] | None
    limit: Count | str | None
    seed: int
    text: Name | None
    text_pair: Name | None
    label: Name | list[Name] | None
    label_separator: str | None
    source: Name | None = None
    target: Name | None = None
    # Keys that only some sources have.
    encoding: Name | None = None
    format: Format | None = None
    sheet: Name | None = None
    dump: Place | None = None
    name: Name | None = None
    config: Name | None = None
    revision: Name | None = None
    rows_are_lines: bool = False
    terms: Count = 2
    digits: Count = 1
    steps: bool = False

    def __post_init__(self) -> None:
        if self.kind == "wiki" and self.train is not None:
            raise LmlabError(
                "data=wiki does not read data.train. Add data=files, or give a wiki dump as data.dump=PATH"
            )
        if self.kind == "addition" and (self.given or (self.train, self.source, self.target) != (None,) * 3):
            raise LmlabError(
                "data=addition makes all of its splits, and reads no files. Leave them out, or add data=files"
            )
        if self.kind == "hub" and self.name is None:
            raise LmlabError("data=hub needs a data set. Name one with data.name=OWNER/NAME")
        if self.kind in ("files", "hub") and self.train in (None, "none"):
            raise LmlabError("There is nothing to train on. Give a file, folder, glob or hub split as data.train=")
        if isinstance(self.limit, str) and not self.byte_limit:
            raise LmlabError(f"data.limit={self.limit} is neither a number of documents nor a size such as 50MB")
        if self.holdout * len(self.to_cut) >= 1:
            raise LmlabError(f"data.holdout={self.holdout} for both val and test leaves no training text. Lower it")

    def refuse_sides(self) -> None:
        """For every task but those on pairs and dialogues."""
        if (self.source, self.target) != (None, None):
            raise LmlabError(
                "data.source and data.target are for task=translate. Choose that, or set both to null "
                "and name the columns with data.text= and data.label="
            )

    @property
    def byte_limit(self) -> int | None:
        match = _SIZE.fullmatch(str(self.limit))
        return round(float(match[1]) * 1000 ** ("KMG".index(match[2].upper()) + 1)) if match else None

    @property
    def to_cut(self) -> list[str]:
        """The splits that are to be cut from the training data."""
        return [split for split in HELD_OUT if getattr(self, split) is None and self.holdout > 0]

    @property
    def given(self) -> dict[str, Place]:
        """The held-out splits that have a place of their own."""
        return {split: place for split in HELD_OUT if (place := getattr(self, split)) not in (None, "none")}
