"""Instructions, conversations and preferences, in the layouts that people share them in."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from lmlab.data.records import Dialogue, Preference, Task
from lmlab.data.rows import Cell, Notes, Row, Rows, as_text, fold
from lmlab.errors import LmlabError
from lmlab.text.chat import Message

# For each part, the names that its column may have, the likeliest first.
NAMES = {
    "system": ("system", "system_prompt"),
    "history": ("history",),
    "turns": ("messages", "conversations", "conversation"),
    "prompt": ("instruction", "prompt", "question", "query", "source", "input", "指令", "问题"),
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


class _OtherRole(Exception):
    """Such as a tool's."""


@dataclass
class DialogueReader:
    """`source` and `target` name the columns of prompts and answers, where those have no usual name."""

    rows: Rows
    task: Task
    notes: Notes
    source: str | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        header, self.columns = list(map(fold, self.rows.header)), {}
        for part, key, given in (("prompt", "source", self.source), ("answer", "target", self.target)):
            if given is not None:
                if fold(given) not in header and not (given.isdecimal() and int(given) < len(header)):
                    raise self._misfit(f'has no column "{given}" for data.{key}')
                self.columns[part] = header.index(fold(given)) if fold(given) in header else int(given)
        for part, names in NAMES.items():
            free = [header.index(name) for name in names if name in header]
            if part not in self.columns and (free := [at for at in free if at not in self.columns.values()]):
                self.columns[part] = free[0]
        if (
            self.task == "ppo"
            and not self.columns.keys() & {"turns", "prompt"}
            and ("text" in header or len(header) == 1)
        ):
            self.columns["prompt"] = header.index("text") if "text" in header else 0
        has = self.columns.keys()
        fits = {"sft": "turns" in has or has >= {"prompt", "answer"}, "ppo": has & {"turns", "prompt"}}
        if not fits.get(self.task, has >= {"chosen", "rejected"}):
            raise self._misfit(f"does not fit task={self.task}, which reads {_WAYS[self.task]}")

    def __iter__(self) -> Iterator[Dialogue | Preference]:
        for row in self.rows.rows:
            try:
                record = self._preference(row) if self.task in ("reward", "dpo") else self._dialogue(row)
            except _OtherRole as role:
                self.notes[f'conversations with the role "{role}" skipped'] += 1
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
        if isinstance(cell, str) and part in ("turns", "history") and cell.strip():
            with suppress(ValueError):  # as a spreadsheet must hold it
                cell = json.loads(cell)
        if not isinstance(cell, list | dict):
            if part in ("turns", "history") and as_text(cell).strip():
                raise self._malformed(row, part)
            return [Message(role, text)] if (text := as_text(cell).strip()) else []
        messages = []
        for item in cell if isinstance(cell, list) else [cell]:
            if isinstance(item, list) and len(item) == 2:
                messages += [Message("user", _text(item[0])), Message("assistant", _text(item[1]))]
            elif isinstance(item, dict) and (name := item.get("role") or item.get("from")):
                if item.get("tool_calls") or fold(str(name)) not in _ROLES:
                    raise _OtherRole("tool" if item.get("tool_calls") else name)
                messages.append(Message(_ROLES[fold(str(name))], _text(item.get("content") or item.get("value"))))
            else:
                raise self._malformed(row, part)
        if any(not message.content for message in messages if message.role != "system"):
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


def _text(content: Cell) -> str:
    """OpenAI's layout may give it in parts."""
    if isinstance(content, list):
        if not all(isinstance(part, dict) and part.get("type") == "text" for part in content):
            raise _OtherRole("media")
        content = "".join(as_text(part.get("text")) for part in content)
    return as_text(content).strip()


def _asks(messages: list[Message]) -> bool:
    return any(message.role == "user" for message in messages)
