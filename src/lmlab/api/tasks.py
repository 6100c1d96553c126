"""The verbs of a model that was trained on a task: predict and evaluate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from lmlab.api.base import listed, refuse, tell
from lmlab.api.language import LanguageVerbs
from lmlab.api.predictions import Classification, Predictions, Rating, Reply, Result, Tagging
from lmlab.api.translation import TranslationVerbs
from lmlab.errors import LmlabError
from lmlab.evaluation.entities import marks_entities

if TYPE_CHECKING:
    from lmlab.data.records import Record, Task
    from lmlab.data.tables import Table
    from lmlab.evaluation.tasks import Report
    from lmlab.objectives.head import HeadSpec
    from lmlab.objectives.outcomes import Predictor


class TaskVerbs(LanguageVerbs, TranslationVerbs):
    @property
    def predictor(self) -> Predictor:
        self.require("predict")
        assert self.parts.predictor is not None
        return self.parts.predictor

    @overload
    def predict(self, texts: str, pair: str | None = ...) -> Result: ...
    @overload
    def predict(self, texts: list[str], pair: str | list[str] | None = ...) -> list[Result]: ...
    def predict(self, texts: str | list[str], pair: str | list[str] | None = None) -> Result | list[Result]:
        """The label, score, entities or answer for each text.

        `pair` is the second text, or a question's context: one for each text, or one for all.
        """
        spec, firsts = self.predictor.spec, listed(texts)
        seconds: Sequence[str | None] = [pair] * len(firsts) if pair is None or isinstance(pair, str) else listed(pair)
        if len(firsts) != len(seconds):
            raise LmlabError(f"There are {len(firsts)} texts and {len(seconds)} second ones. Give one for each, or one")
        results = self._predict([_item(spec, *both) for both in zip(firsts, seconds, strict=True)])
        return results[0] if isinstance(texts, str) else results

    def predict_file(
        self,
        path: str | Path,
        *,
        column: str | int | None = None,
        pair_column: str | int | None = None,
        encoding: str | None = None,
        format: str | None = None,
        sheet: str | int | None = None,
    ) -> Predictions:
        """Predict for each row of a table, sentence of a CoNLL file, or line of plain text."""
        from lmlab.data.inputs import read_inputs

        spec, path = self.predictor.spec, Path(path).expanduser()
        reading: dict[str, Any] = {
            "text": column,
            "text_pair": pair_column,
            "encoding": encoding,
            "format": format,
            "sheet": sheet,
        }
        inputs = read_inputs(path, _read_as(spec), pair=spec.pair, columns=spec.columns, **reading)
        return self._predictions(inputs.items, inputs.table, path.absolute(), str(path))

    def predict_lines(self, lines: Sequence[str], name: str = "The input") -> Predictions:
        """As for a file of these lines: a tab stands between the texts of a pair. Messages call them `name`."""
        from lmlab.data.inputs import line_inputs

        spec = self.predictor.spec
        return self._predictions(line_inputs(lines, _read_as(spec), spec.pair, name), None, None, name)

    def evaluate(
        self,
        path: str | Path,
        *,
        column: str | int | None = None,
        pair_column: str | int | None = None,
        label_column: str | int | Sequence[str | int] | None = None,
        label_separator: str | None = None,
        encoding: str | None = None,
        format: str | None = None,
        sheet: str | int | None = None,
        **translation: Any,
    ) -> Report:
        """The figures of the model's task on a labelled file, or a pre-trained model's on a text.

        Pairs take `source` and `target`, which name two columns or the suffixes of parallel files, and the settings of
        `translate`.
        """
        from lmlab.data.labelled import read_examples
        from lmlab.evaluation.tasks import UNSEEN, Report

        self.require("evaluate")
        path = Path(path).expanduser()
        reading: dict[str, Any] = {"encoding": encoding, "format": format, "sheet": sheet}
        labels = {"pair_column": pair_column, "label_column": label_column, "label_separator": label_separator}
        if self.parts.task == "reward" or (self.parts.chat and column is None and _is_table(path, encoding, format)):
            refuse("dialogues, whose columns are source and target", column=column, **labels)
            return self._evaluate_dialogues(path, reading, **translation)
        if self.parts.task == "translate":
            refuse("pairs, whose columns are source and target", column=column, **labels)
            return self._evaluate_pairs(path, reading, **translation)
        if self.parts.predictor is None:
            refuse("a language model, which is evaluated on text alone", **labels, **translation)
            return Report(self._measure_file(path, None if column is None else str(column), reading))
        refuse(f"a model of task={self.parts.task}", **translation)
        spec = self.predictor.spec
        reading |= {"text": column, "text_pair": pair_column, "label": label_column, "numbered": spec.numbered}
        reading["label_separator"] = spec.separator if label_separator is None else label_separator
        records = read_examples(path, spec.task, known=spec.labels, columns=spec.columns, pair=spec.pair, **reading)
        _check_pairs(spec, records)
        report = self.report(records)
        # The reader has named the unseen labels.
        tell(report.notes - Counter({UNSEEN: report.notes[UNSEEN]}), report.metrics["oov_rate"])
        return report

    def report(self, records: Sequence[Any], prefix: str | None = None, **search: Any) -> Report:
        """`evaluate` for records that have been read."""
        from lmlab.evaluation.tasks import evaluate

        if not self.parts.translator:
            return evaluate(self.predictor, records)
        from lmlab.data.records import Dialogue, as_pairs
        from lmlab.evaluation.translation import evaluate_translation

        records = as_pairs(records) if isinstance(records[0], Dialogue) else records
        return evaluate_translation(self.translator, records, *self._search(prefix, search))

    def _evaluate_dialogues(
        self, path: Path, reading: dict[str, Any], source: Any = None, target: Any = None, **search: Any
    ) -> Report:
        from lmlab.data.dialogues import read_dialogues
        from lmlab.evaluation import assistants
        from lmlab.evaluation.tasks import Report
        from lmlab.text.chat import Chat

        records: list[Any] = read_dialogues(
            path, "reward" if self.parts.predictor else "sft", source, target, **reading
        )
        if self.parts.translator:
            return self.report(records, **search)
        refuse("an assistant or a reward model", **search)
        if self.parts.predictor:
            return Report(assistants.reward_metrics(self.predictor, records))
        model: Any = self.language_model
        return Report(assistants.answer_metrics(model, Chat(str(self.parts.chat), self.tokenizer), records))

    def _evaluate_pairs(
        self, path: Path, reading: dict[str, Any], source: Any = None, target: Any = None, **search: Any
    ) -> Report:
        from lmlab.data.pairs import read_pairs

        pairs = read_pairs(path, source=source, target=target, columns=self.translator.spec.columns, **reading)
        report = self.report(pairs, **search)
        tell(report.notes, report.metrics["oov_rate"])
        return report

    def _predictions(
        self, items: list[Record | str], table: Table | None, source: Path | None, name: str
    ) -> Predictions:
        from lmlab.data.records import texts_of

        texts = [[item] if isinstance(item, str) else texts_of(item) for item in items]
        filled = {row: items[row] for row, own in enumerate(texts) if all(map(str.strip, own))}
        if not filled:
            raise LmlabError(f"{name} holds no text. Check that it is the right file, with the right columns")
        tabs = 0 if table else sum(len(own) == 1 and "\t" in own[0] for own in texts)
        notes = {"rows without text, which get no prediction": len(items) - len(filled)}
        tell(Counter(notes | {"lines with a tab, each read as one text since the model takes no pairs": tabs}))
        results = dict(zip(filled, self._predict(list(filled.values())), strict=True))
        return Predictions([results.get(row) for row in range(len(items))], table, source)

    def _predict(self, items: list[Any]) -> list[Result]:
        from lmlab.data.records import Tagged

        spec = self.predictor.spec
        _check_pairs(spec, items)
        texts = [_words(spec, item) for item in items] if spec.task == "tag" else []
        records = [Tagged(tuple(text[start:end] for start, end in spans)) for text, spans in texts] or items
        outcomes = self.predictor.predict(records)
        tell(outcomes.notes, outcomes.oov_rate)
        each: list[Any] = outcomes.each
        if spec.task == "tag":
            entities = marks_entities(spec.labels)
            return [Tagging.of(*text, tags, entities) for text, tags in zip(texts, each, strict=True)]
        return [_result(spec, record, outcome) for record, outcome in zip(records, each, strict=True)]


def _is_table(path: Path, encoding: str | None, format: str | None) -> bool:
    from lmlab.data.formats import open_file
    from lmlab.data.tables import FORMATS

    return path.is_file() and open_file(path, encoding, format).format in FORMATS


def _item(spec: HeadSpec, text: str, pair: str | None) -> Record | str:
    """As the readers would give it."""
    from lmlab.data.records import Labelled, Question, Rated

    if spec.task == "qa":
        if pair is None:
            raise LmlabError("This model answers a question from a context. Give the context as a second text")
        return Question(text.strip(), pair)
    if spec.task == "tag":
        if pair is not None:
            raise LmlabError("This model tags one text, but got two. Put quotes around a text that has spaces")
        return text
    return (Labelled if spec.task == "classify" else Rated)(text.strip(), pair and pair.strip())


def _read_as(spec: HeadSpec) -> Task:
    """A prompt and its answer are a pair of texts like any other."""
    return "similarity" if spec.task == "reward" else spec.task


def _check_pairs(spec: HeadSpec, records: Sequence[Any]) -> None:
    if spec.task in ("classify", "similarity", "reward") and spec.pair is not None:
        paired = {record.pair is not None for record in records}
        if spec.pair and False in paired:
            raise LmlabError("This model was trained on pairs of texts, but got one alone. Give the second too")
        if not spec.pair and True in paired:
            raise LmlabError("This model was trained on single texts, but got a pair. Leave the second out")


def _words(spec: HeadSpec, item: Any) -> tuple[str, list[tuple[int, int]]]:
    """A text, and where its words stand. Words that came cut are taken as they are."""
    if isinstance(item, str):
        return item, spec.words.spans(item)
    gap = "" if spec.words.unit == "char" else " "
    starts = accumulate((len(word + gap) for word in item.words), initial=0)
    return gap.join(item.words), [(start, start + len(word)) for word, start in zip(item.words, starts, strict=False)]


def _result(spec: HeadSpec, record: Any, outcome: Any) -> Result:
    if spec.task == "qa":
        return Reply(record.question, record.context, **vars(outcome))
    if spec.task in ("similarity", "reward"):
        return Rating(record.text, record.pair, outcome)
    odds = outcome.probabilities
    label = max(odds, key=odds.__getitem__)
    return Classification(record.text, record.pair, label, odds[label], outcome.chosen if spec.multiple else None, odds)
