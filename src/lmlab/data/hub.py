"""Data sets on the Hugging Face hub, streamed from one fixed commit."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from lmlab.data import fragments, rows
from lmlab.data.cache import cached, recall, remember
from lmlab.data.columns import column_texts
from lmlab.data.formats import Opened
from lmlab.data.spec import DataSpec
from lmlab.errors import LmlabError
from lmlab.text.hub import HubUnreachable, asking_hub, dataset_commit

log = logging.getLogger("lmlab")

_FILE = "rows.parquet"


@dataclass(frozen=True)
class HubSplit:
    data: DataSpec
    commit: str
    split: str

    @property
    def name(self) -> str:
        return " ".join(str(part) for part in (self.data.name, self.data.config, self.split) if part is not None)

    def identity(self) -> str:
        return f"{self.name} {self.commit}"

    def read(self, notes: rows.Notes, limit: int | None) -> Iterator[fragments.Fragment]:
        texts = column_texts(rows.from_objects(self.name, enumerate(self._stream(), 1)), self.data.text)
        if self.data.rows_are_lines:
            return fragments.one_record(text.removesuffix("\n") + "\n" for text in islice(texts, limit))
        return fragments.each_a_record(islice(rows.with_text(texts, notes), limit))

    def files(self) -> Iterator[Opened]:
        yield Opened(self._download(), "parquet", "", iter(()), title=self.name)

    def _download(self) -> Path:
        """The whole split as a Parquet file in the cache, with the names of its classes."""

        def build(folder: Path) -> dict[str, Any]:
            table = self._open()
            with asking_hub(str(self.data.name), "data.name"):
                table.to_parquet(str(folder / _FILE))
            return {}

        return cached(json.dumps([_FILE, self.identity()]), build)[0] / _FILE

    def _stream(self) -> Iterator[dict[str, object]]:
        table = self._open()
        with asking_hub(str(self.data.name), "data.name"):
            yield from table

    def _open(self) -> Any:
        dataset_commit(str(self.data.name), self.commit)  # fails in seconds, where `datasets` would keep trying
        import datasets

        datasets.logging.set_verbosity(logging.CRITICAL)
        datasets.disable_progress_bars()
        name, config = str(self.data.name), None if self.data.config is None else str(self.data.config)
        with asking_hub(name, "data.name"):
            try:
                # The prefix keeps a local folder of the same name from being read instead.
                splits = datasets.load_dataset(f"hf://datasets/{name}", config, revision=self.commit, streaming=True)
            except (ValueError, RuntimeError, FileNotFoundError) as error:
                cause = " ".join(str(error).partition("Example of usage")[0].split()).rstrip(".")
                raise LmlabError(f"{self.name} can't be opened: {cause}. Check data.config and data.revision") from None
        for split in (self.split, f"{self.split}_matched"):  # The second is MNLI's name for it.
            if split in splits:
                return splits[split]
        raise LmlabError(f'{name} has no split "{self.split}". Choose from {", ".join(map(str, splits))}')


def hub_sources(data: DataSpec) -> dict[str, HubSplit]:
    commit = _commit(str(data.name), None if data.revision is None else str(data.revision))
    return {role: HubSplit(data, commit, str(split)) for role, split in {"train": data.train, **data.given}.items()}


def _commit(name: str, revision: str | None) -> str:
    """What a revision stands for now or, on a machine without a network, what it stood for when last asked."""
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    question = json.dumps([name, revision])
    try:
        commit = dataset_commit(name, revision)
    except HubUnreachable:
        if not (known := recall(question)):
            raise
        log.info(f"The hub can't be reached: using {name} as last seen, at commit {known[:7]}")
        return known
    remember(question, commit)
    return commit
