"""Models and tokenizers small enough to reason about by hand."""

import zlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from lmlab.interfaces import Specials

EOS, PAD, UNK = 0, 1, 2
BYTES = [bytes([value]) for value in range(256)]


class Pieces:
    """Longest match over UTF-8 bytes. Like sentencepiece, it decodes each stray byte to its own U+FFFD."""

    kind, lossless, unit, unused = "toy", True, "document", (PAD,)
    specials = Specials(bos=EOS, eos=EOS, unk=None, pad=PAD, mask=None)

    def __init__(self, pieces):
        self.pieces = [b"", b"", *(piece.encode() if isinstance(piece, str) else piece for piece in pieces)]
        self.size = len(self.pieces)

    def encode(self, text):
        rest, ids = text.encode(), []
        while rest:
            piece = max((piece for piece in self.pieces if piece and rest.startswith(piece)), key=len)
            ids.append(self.pieces.index(piece))
            rest = rest[len(piece) :]
        return ids

    def encode_batch(self, texts):
        return [self.encode(text) for text in texts]

    def offsets(self, text):
        ends = np.cumsum([0, *(len(self.piece(token)) for token in self.encode(text))]).tolist()
        return list(pairwise(ends))

    def decode(self, ids):
        text = b"".join(self.pieces[token] for token in ids).decode(errors="surrogateescape")
        return "".join("\ufffd" if "\udc80" <= char <= "\udcff" else char for char in text)

    def piece(self, token):
        return ["</s>", "<pad>"][token] if token <= PAD else self.decode([token])


class Words:
    kind, lossless, unit, unused = "word", False, "line", (PAD,)
    specials = Specials(bos=EOS, eos=EOS, unk=UNK, pad=PAD, mask=None)

    def __init__(self, words):
        self.words = ["</s>", "<pad>", "<unk>", *words.split()]
        self.size = len(self.words)

    def encode(self, text):
        return [self.words.index(word) if word in self.words else UNK for word in text.split()]

    def encode_batch(self, texts):
        return [self.encode(text) for text in texts]

    def offsets(self, text):
        spans = [(0, 0)]
        for word in text.split():
            start = text.index(word, spans[-1][1])
            spans.append((start, start + len(word)))
        return spans[1:]

    def decode(self, ids):
        return " ".join(self.words[token] for token in ids if token > PAD)

    def piece(self, token):
        return self.words[token]


@dataclass
class Histories:
    rows: list

    def select(self, rows):
        return Histories([self.rows[row] for row in rows.tolist()])


class Toy:
    """A LanguageModel made of a function from a whole history to logits. It notes the size of each batch."""

    def __init__(self, logits):
        self.logits = logits
        self.batches = []

    def score(self, sequences):
        return [
            np.array([self.logprob(tuple(ids[:i].tolist()), ids[i]) for i in range(1, len(ids))], np.float32)
            for ids in sequences
        ]

    def logprob(self, history, token):
        return self.logits(history).log_softmax(0)[token].item()

    def start(self, prompts):
        assert all(prompts)
        self.batches.append(len(prompts))
        with torch.inference_mode():
            return torch.stack([self.logits(tuple(ids)) for ids in prompts]), Histories(list(prompts))

    def step(self, tokens, state):
        return self.start([[*row, token] for row, token in zip(state.rows, tokens.tolist(), strict=True)])


def random_model(size, seed=0, eos=0.0):
    """Logits that depend on every token so far, so that any mix-up of rows shows. `eos` is added to the end token's."""

    def logits(history):
        values = np.random.default_rng([seed, zlib.crc32(repr(history).encode())]).normal(size=size)
        values[EOS] += eos
        return torch.tensor(values, dtype=torch.float32)

    return Toy(logits)


def reciting(ids, size, eos=EOS):
    """A model that is sure to go on with `ids`, from as many tokens as it has read, and then to end."""

    def logits(history):
        values = torch.full((size,), -torch.inf)
        values[[*ids, eos][len(history) - 1]] = 0
        return values

    return Toy(logits)


def constant(probabilities):
    return Toy(lambda history: torch.tensor(probabilities).log())
