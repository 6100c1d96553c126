"""Instructions, conversations and preferences, in the layouts that people share them in."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lmlab.data.cells import Cell, as_printed, as_text, fold
from lmlab.data.delimited import has_header
from lmlab.data.formats import Opened, open_file, report_notes
from lmlab.data.records import Dialogue, Preference, Record, Task
from lmlab.data.rows import Notes, Row, Rows
from lmlab.data.spec import Name
from lmlab.errors import LmlabError
from lmlab.text.chat import Message

log = logging.getLogger("lmlab")

# For each part, the names that its column may have, the likeliest first.
_NAMES = {
    "system": ("system", "system_prompt"),
    "history": ("history",),
    "turns": ("messages", "conversations", "conversation"),
    "prompt": ("instruction", "prompt", "question", "query", "指令", "问题", "input", "输入", "source"),
    "input": ("input", "context", "输入"),
    "answer": ("output", "completion", "response", "answer", "target", "输出", "回答", "答案"),
    "chosen": ("chosen",),
    "rejected": ("rejected",),
}
_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ROLES |= dict.fromkeys(["assistant", "gpt", "model", "bot", "chatgpt"], "assistant")
_WAYS = {
    "sft": "instruction and output, prompt and completion, or messages",
    "ppo": "instruction, prompt or messages",
    **dict.fromkeys(["reward", "dpo"], "chosen and rejected, after instruction, prompt or messages"),
}


def read_dialogues(
    path: Path,
    task: Task,
    source: Name | None = None,
    target: Name | None = None,
    encoding: str | None = None,
    format: str | None = None,
    sheet: Name | None = None,
) -> list[Record]:
    return gather_dialogues(str(path), [open_file(path, encoding, format, sheet)], task, source, target)


def gather_dialogues(name: str, files: Iterable[Opened], task: Task, *sides: Name | None) -> list[Record]:
    source, target = (None if side is None else str(side) for side in sides)
    given, notes = [side for side in (source, target) if side], Notes()
    records: list[Record] = []
    for file in files:
        if task == "ppo" and file.format == "text" and not given and not has_header(file.head, _NAMES["prompt"]):
            rows = Rows(file.name, [""], ((number, [line]) for number, line in enumerate(file.lines(), 1)), "line")
        else:
            rows = file.rows([*given, *(name for names in _NAMES.values() for name in names)], notes)
        notes["files without rows skipped"] += not rows.sample
        records += _Reader(rows, task, notes, source, target) if rows.sample else []
    report_notes(name, notes)
    if not records:
        raise LmlabError(
            f"{name} holds no example for task={task}. Check that it is the right place, with the right columns"
        )
    return records


class _Unusable(Exception):
    """Says which conversations, such as those with a tool's turn."""


@dataclass
class _Reader:
    """`source` and `target` name the columns of prompts and answers, where those have no usual name."""

    rows: Rows
    task: Task
    notes: Notes
    source: str | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        self.every, width = self.rows.whole(), len(self.rows.header)
        self.columns: dict[str, int] = {}
        for part, key, given in (("prompt", "source", self.source), ("answer", "target", self.target)):
            if given is not None:
                if (at := self.rows.find(given)) is None and not (given.isdecimal() and int(given) < width):
                    raise self._misfit(f'has no column "{given}" for data.{key}')
                self.columns[part] = int(given) if at is None else at
        for part, names in _NAMES.items():
            free = (at for at in map(self.rows.find, names) if at is not None and at not in self.columns.values())
            if part not in self.columns and (at := next(free, None)) is not None:
                self.columns[part] = at
        if self.task == "ppo" and not self.columns.keys() & {"turns", "prompt"}:
            if (at := 0 if width == 1 else self.rows.find("text")) is not None:
                self.columns["prompt"] = at
        elif self.task == "sft" and width == 2 and not self.columns and not any(self.rows.header):
            log.info(f"{self.rows.name}: prompts from column 0, answers from column 1")
            self.columns = {"prompt": 0, "answer": 1}
        # An answer may happen to be JSON. Only if all are messages has a table had to hold them as text.
        self.printed = {"turns", "history"} | {
            part
            for part, at in self.columns.items()
            if all(_are_messages(as_printed(cells[at])) for _, cells in self.every if cells[at])
        }
        has = self.columns.keys()
        fits = {"sft": "turns" in has or has >= {"prompt", "answer"}, "ppo": has & {"turns", "prompt"}}
        if not fits.get(self.task, has >= {"chosen", "rejected"}):
            raise self._misfit(f"does not fit task={self.task}, which reads {_WAYS[self.task]}")

    def __iter__(self) -> Iterator[Dialogue | Preference]:
        for row in self.every:
            try:
                record = self._preference(row) if self.task in ("reward", "dpo") else self._dialogue(row)
            except _Unusable as which:
                self.notes[f"conversations {which} skipped"] += 1
                continue
            if isinstance(record, str):
                self.notes[f"rows {record} skipped"] += 1
            else:
                yield record

    def _dialogue(self, row: Row) -> Dialogue | str:
        """Or why there is none."""
        messages = self._prompt(row)
        if messages[-1:] and messages[-1].role != "assistant":
            messages += self._messages(row, "answer", "assistant")
        last = "user" if self.task == "ppo" else "assistant"
        while messages and messages[-1].role != last:
            messages.pop()
        if not _asks(messages):
            return "without a prompt" if self.task == "ppo" else "without a prompt or an answer"
        return Dialogue(tuple(messages))

    def _preference(self, row: Row) -> Preference | str:
        chosen, rejected = (self._messages(row, part, "assistant") for part in ("chosen", "rejected"))
        if not chosen or not rejected or {chosen[-1].role, rejected[-1].role} != {"assistant"}:
            return "without two answers"
        if chosen[:-1] != rejected[:-1]:
            return "whose two conversations differ before their last answers"
        prompt = chosen[:-1] if _asks(chosen) else self._prompt(row)
        if not _asks(prompt) or prompt[-1].role == "assistant":
            return "without a prompt"
        if chosen[-1] == rejected[-1]:
            return "with two equal answers"
        return Preference(tuple(prompt), chosen[-1].content, rejected[-1].content)

    def _prompt(self, row: Row) -> list[Message]:
        """All that comes before the columns of answers."""
        messages = self._messages(row, "turns", "user") if self.source is None else []
        if not messages:
            messages = self._messages(row, "history", "user") + (asked := self._messages(row, "prompt", "user"))
            if extra := self._messages(row, "input", "user"):
                joined = "\n\n".join(message.content for message in [*asked[-1:], *extra])
                messages[len(messages) - bool(asked) :] = [Message("user", joined)]
        has_system = any(message.role == "system" for message in messages)
        return messages if has_system else self._messages(row, "system", "system") + messages

    def _messages(self, row: Row, part: str, role: str) -> list[Message]:
        """A cell is a text, which this role says; a message; a list of them; or pairs of a question and its answer."""
        cell = row[1][self.columns[part]] if part in self.columns else None
        if part in self.printed:
            cell = as_printed(cell)
        if not isinstance(cell, list | dict):
            if part in ("turns", "history") and as_text(cell).strip():
                raise self._malformed(row, part)
            return [Message(role, text)] if (text := as_text(cell).strip()) else []
        messages = []
        for item in cell if isinstance(cell, list) else [cell]:
            if isinstance(item, list) and len(item) == 2:
                messages += [Message("user", _text(item[0])), Message("assistant", _text(item[1]))]
            elif not isinstance(item, dict) or (part != "turns" and not _are_messages(item)):
                raise self._malformed(row, part)
            elif (message := _message(item)).role not in _ROLES:
                raise _Unusable(f'with the role "{message.role}"' if message.role else "with a message of no role")
            else:
                messages.append(Message(_ROLES[message.role], message.content))
        if any(not message.content for message in messages if message.role != "system"):
            if part == "history" and any(message.content for message in messages):
                raise _Unusable("with an empty message in their history")
            return []
        return [message for message in messages if message.content]

    def _malformed(self, row: Row, part: str) -> LmlabError:
        return LmlabError(
            f'{self.rows.place(row[0])}: "{self.rows.title(self.columns[part])}" is no list of messages. '
            'Write it in JSON, as [{"role": "user", "content": "..."}]'
        )

    def _misfit(self, cause: str) -> LmlabError:
        titles = ", ".join(f'"{self.rows.title(column)}"' for column in range(len(self.rows.header)))
        return LmlabError(
            f"{self.rows.name} {cause}. Its columns are {titles}: rename them, or choose with data.source= data.target="
        )


def _message(item: dict[str, Cell]) -> Message:
    """With the role that the file gives it."""
    fields = {fold(str(key)): value for key, value in item.items()}
    role = "tool" if fields.get("tool_calls") else fold(as_text(fields.get("role") or fields.get("from")))
    return Message(role, _text(fields.get("content")) or _text(fields.get("value")))


def _are_messages(cell: Cell) -> bool:
    items = cell if isinstance(cell, list) else [cell]
    keys = [{fold(str(key)) for key in item} if isinstance(item, dict) else set() for item in items]
    return bool(keys) and all(own & {"role", "from"} and own & {"content", "value", "tool_calls"} for own in keys)


def _text(content: Cell) -> str:
    """OpenAI's layout may give it in parts."""
    if isinstance(content, dict):  # Printed, it would teach Python's way of writing objects.
        raise _Unusable("with an object for a text")
    if isinstance(content, list):
        if not all(isinstance(part, dict) and part.get("type") == "text" for part in content):
            raise _Unusable("with media")
        content = "".join(as_text(part.get("text")) for part in content)
    return as_text(content).strip()


def _asks(messages: list[Message]) -> bool:
    return any(message.role == "user" for message in messages)
