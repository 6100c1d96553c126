"""A tag for each word, read at one of its pieces (Devlin et al., 2019, section 5.3).

A long text is read in overlapping windows, and each word is tagged in the one where it is furthest from an edge.
"""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lmlab.data.records import Tagged
from lmlab.interfaces import Tokenizer
from lmlab.objectives.objective import Objective, windows
from lmlab.objectives.outcomes import Tags
from lmlab.objectives.rows import Row, Tally
from lmlab.text.words import UNSPACED

_UNSEEN = -100  # a tag that the head lacks


class Tag(Objective):
    def encode(self, records: Sequence[Tagged], tokenizer: Tokenizer, tally: Tally) -> list[Row]:
        sentences = [self._spaced(record.words) for record in records]
        distinct = list(dict.fromkeys(chain.from_iterable(sentences)))
        specials = tokenizer.specials
        # A word that the tokenizer drops, such as a control character, still needs a place.
        nothing = [specials.eos if specials.unk is None else specials.unk]
        pieces = {word: ids or nothing for word, ids in zip(distinct, tokenizer.encode_batch(distinct), strict=True)}
        rows = []
        for number, (record, sentence) in enumerate(zip(records, sentences, strict=True)):
            words = [pieces[word] for word in sentence]
            tally.add(words, specials.unk)
            rows += self._rows(number, words, [self.numbers.get(tag, _UNSEEN) for tag in record.tags])
        return rows

    def _spaced(self, words: Sequence[str]) -> list[str]:
        """As they would stand in running text, where many tokenizers join a space to the word after it."""
        apart = self.spec.words.unit != "char"
        return [" " * (apart and index > 0 and not UNSPACED.match(word)) + word for index, word in enumerate(words)]

    def _rows(self, number: int, words: list[list[int]], tags: list[int]) -> list[Row]:
        ids, bounds = list(chain.from_iterable(words)), np.array([0, *accumulate(map(len, words))])
        places = bounds[1:] - 1 if self.spec.pooling == "last" else bounds[:-1]
        stretches = windows(len(ids), self.room(1))
        # The words change hands in the middle of each overlap.
        middles = [(stretches[index].stop + after.start) // 2 for index, after in enumerate(stretches[1:])]
        cuts, rows = np.searchsorted(places, [0, *middles, len(ids)]).tolist(), []
        for stretch, first, end in zip(stretches, cuts, cuts[1:], strict=False):
            if first < end:
                own = places[first:end] - stretch.start + len(self.spec.frame.start)
                terms = sum(tag != _UNSEEN for tag in tags[first:end])
                target = tags[first:end] if terms else None
                rows.append(Row(number, *self.framed(ids[stretch.start : stretch.stop]), own.tolist(), target, terms))
        return rows

    def loss(self, logits: Tensor, rows: Sequence[Row]) -> Tensor:
        targets = torch.tensor([tag for row in rows for tag in row.target], device=logits.device)
        return F.cross_entropy(logits, targets, ignore_index=_UNSEEN, reduction="sum")

    def read(self, record: Tagged, rows: Sequence[Row], logits: Sequence[Tensor]) -> Tags:
        if not rows:
            return Tags((), ())
        probabilities, numbers = torch.cat(list(logits)).softmax(1).max(1)
        return Tags(tuple(self.spec.labels[number] for number in numbers.tolist()), tuple(probabilities.tolist()))
