"""Labelled examples, as readers give them and objectives take them. One that is only to be predicted has no target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from lmlab.text.chat import Message, as_source

Task = Literal["classify", "similarity", "tag", "qa", "translate", "sft", "reward", "dpo", "ppo"]
TASKS: tuple[Task, ...] = get_args(Task)
ON_DIALOGUES = ("sft", "reward", "dpo", "ppo")
FINAL = "####"  # As in GSM8K, it stands between written steps and the answer.


@dataclass(frozen=True, slots=True)
class Labelled:
    text: str
    pair: str | None = None
    labels: tuple[str, ...] = ()  # exactly one, unless the task allows any number


@dataclass(frozen=True, slots=True)
class Rated:
    text: str
    pair: str | None = None
    score: float | None = None


@dataclass(frozen=True, slots=True)
class Tagged:
    words: tuple[str, ...]
    tags: tuple[str, ...] = ()  # one a word, as the file spells them


@dataclass(frozen=True, slots=True)
class Span:
    text: str
    start: int  # in characters of the context


@dataclass(frozen=True, slots=True)
class Question:
    question: str
    context: str
    answers: tuple[Span, ...] = ()  # any of them is right; none if the context holds no answer


@dataclass(frozen=True, slots=True)
class Pair:
    source: str
    target: str


@dataclass(frozen=True, slots=True)
class Dialogue:
    messages: tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Preference:
    prompt: tuple[Message, ...]
    chosen: str
    rejected: str


Record = Labelled | Rated | Tagged | Question | Pair | Dialogue | Preference


def as_pairs(dialogues: Sequence[Dialogue]) -> list[Pair]:
    """For an encoder-decoder: a pair for each answer."""
    return [
        Pair(as_source(dialogue.messages[:turn]), message.content)
        for dialogue in dialogues
        for turn, message in enumerate(dialogue.messages)
        if turn and message.role == "assistant"
    ]


def final_answer(text: str) -> str:
    return text.rpartition(FINAL)[2].strip()


def texts_of(record: Record) -> list[str]:
    """What a model reads of a record."""
    match record:
        case Tagged():
            return [" ".join(record.words)]
        case Question():
            return [record.question, record.context]
        case Pair():
            return [record.source, record.target]
        case Dialogue():
            return [message.content for message in record.messages]
        case Preference():
            return [*(message.content for message in record.prompt), record.chosen, record.rejected]
    return [record.text] if record.pair is None else [record.text, record.pair]


@dataclass(frozen=True)
class Examples:
    name: str  # what was read, for people
    fingerprint: str  # of every split's records
    train: Sequence[Record]
    val: Sequence[Record] | None
    test: Sequence[Record] | None
    labels: tuple[str, ...]  # the classes or tags of the training split; none for the other tasks
    multiple: bool  # whether a text may have any number of the classes
    columns: dict[str, str]  # for each role, such as text or label: the header's name, or the number that was given
    separator: str | None = None  # between the labels in one cell
    numbered: bool = False  # whether the data gave each label a number, which is its place among them
