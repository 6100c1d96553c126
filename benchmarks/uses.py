"""The same work as a command and as a call in Python, on so much Chinese text."""

import csv
import json
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

import lmlab
from lmlab import run
from lmlab.data import read_texts

TOKENS = 32  # that an answer may have
TRAINED, LEAST = 10_000, 200  # lines that the models have read, and the fewest that one can be trained on
MODELS = {  # Others go by their own name, and read plain text.
    "classifier": ("table.csv", "model=bert", "task=classify", "data.text=source", "data.label=label"),
    "tagger": ("tags.jsonl", "model=bert", "task=tag"),
    "assistant": ("table.csv", "model=gpt", "task=sft"),
    **{model: ("table.csv", f"model={model}", "task=translate") for model in ("seq2seq", "transformer", "t5")},
}
EXPORTS = {"ngram": "arpa", "word2vec": "word2vec", "gpt": "hf"}


class Use(NamedTuple):
    arguments: list[object]
    call: Callable[[], object]


class Uses:
    def __init__(self, dump: Path, folder: Path, sweep: str | None) -> None:
        text = "".join(text for file in sorted(dump.iterdir()) for text in read_texts(file, unit="document"))
        self.clauses = list(dict.fromkeys(re.findall(r"\w{8,40}[。，；]", text)))
        self.folder, self.sweep, self._new = folder, sweep, (folder / str(number) for number in count())
        self._load = cache(lmlab.load)  # so that the first call warms the model for the others

    def of(self, model: str, verb: str, size: int, joined: bool) -> Use:
        """`size` counts characters if the lines are `joined` into one."""
        lines = ["".join(self._lines(size))[: max(size, 10)]] if joined else self._lines(size)
        output, other = next(self._new), next(self._new)
        match verb:
            case "prepare":
                return Use([verb, *(job := self._job(model, size))], partial(run.prepare, job))
            case "train":
                job = self._job(model, size)
                return Use([verb, *job, f"run_dir={output}"], partial(lmlab.train, [*job, f"run_dir={other}"]))
            case "check":
                return Use([verb, *(job := [f"model={model}", f"model.layers={size}"])], partial(lmlab.check, job))
            case "export":
                source, format = self._trained(model, size), EXPORTS[model]
                call = partial(lmlab.load(source).export, other, format, pieces=True)
                return Use([verb, source, output, f"--format={format}", "--pieces"], call)
            case "scaling":
                return Use([verb, self.sweep, f"--output={output}"], lambda: lmlab.scaling(self.sweep).save(other))
            case "compare":
                runs, file = list(map(self._trained, model.split())), self._file("text.txt", lines)
                flags = [f"--input={file}", f"--output={output}"]
                return Use([verb, *runs, *flags], lambda: lmlab.compare(runs, file=file).save(other))
        return self._verb(model, verb, lines, output)

    def _verb(self, name: str, verb: str, lines: list[str], output: Path) -> Use:
        model = self._load(source := self._trained(name))
        if verb == "neighbors":
            words = filter(str.isalpha, map(model.tokenizer.piece, range(model.tokenizer.size)))
            lines = list(islice(cycle(words), len(lines)))
        lines = [f"[MASK]{line}" for line in lines] if verb == "fill" else lines
        writes = verb in ("generate", "translate", "chat") or (verb == "evaluate" and model.parts.translator)
        options = {"max_tokens": TOKENS} if writes else {}
        flags = [f"--max-tokens={TOKENS}"] if writes else {"score": ["--lines"], "attention": ["--json"]}.get(verb, [])
        call, kind = partial(getattr(model, verb), lines, **options), "text.txt"
        if verb == "similarity":
            call = partial(model.similarity, lines, others := lines[::-1])
            lines = list(map("\t".join, zip(lines, others, strict=True)))
        elif verb == "chat":
            call = partial(list, map(model.conversation(**options).say, lines))
        elif verb == "evaluate":
            kind = MODELS.get(name, [kind])[0]
        file = self._file(kind, lines)
        call = partial(model.evaluate, file, **options) if verb == "evaluate" else call
        return Use([verb, source, f"--input={file}", f"--output={output}", *flags], call)

    def _lines(self, size: int) -> list[str]:
        return list(islice(cycle(self.clauses), size))

    def _job(self, model: str, size: int) -> list[str]:
        kind, *settings = MODELS.get(model, ("text.txt", f"model={model}"))
        file = self._file(kind, self._lines(max(size, LEAST)))
        return [*settings, "data=files", f"data.train={file}", "data.test=none", "budget.steps=5"]

    def _trained(self, model: str, size: int = TRAINED) -> Path:
        if not (path := self.folder / f"{model}-{size}").exists():
            lmlab.train([*self._job(model, size), f"run_dir={path}"])
        return path

    def _file(self, kind: str, lines: list[str]) -> Path:
        with (path := next(self._new).with_suffix(Path(kind).suffix)).open("w", encoding="utf-8", newline="") as file:
            if kind == "table.csv":
                rows = ([line, line[::-1], len(line) % 2] for line in lines)
                csv.writer(file).writerows([["source", "target", "label"], *rows])
            elif kind == "tags.jsonl":
                tagged = ({"tokens": [*line], "tags": [("O", "B-X")[ord(own) % 2] for own in line]} for line in lines)
                file.writelines(json.dumps(row) + "\n" for row in tagged)
            else:
                file.write("\n".join(lines))
        return path
