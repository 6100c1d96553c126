"""A frame as the tokenizers library holds it: in the post-processor, which adds special tokens and token types."""

from collections.abc import Callable
from typing import Any

from lmlab.interfaces import Frame


def read_frame(processor: Any) -> tuple[Frame, bool]:
    """What `processor` puts around two stand-in texts, and whether it gives the second a token type of its own."""
    from tokenizers import Tokenizer, models

    stand_in = 2**31
    trial = Tokenizer(models.WordLevel({"a": stand_in, "b": stand_in + 1}))
    if processor is not None:
        trial.post_processor = processor
    single, pair = trial.encode("a").ids, trial.encode("a", "b")
    text, first, second = single.index(stand_in), pair.ids.index(stand_in), pair.ids.index(stand_in + 1)
    frame = Frame(tuple(single[:text]), tuple(pair.ids[first + 1 : second]), tuple(single[text + 1 :]))
    return frame, bool(pair.type_ids[second])


def write_frame(frame: Frame, name: Callable[[int], str], marks_pairs: bool = True) -> Any:
    """The post-processor that adds `frame`, whose tokens `name` spells."""
    from tokenizers import processors

    parts = {"start": frame.start, "between": frame.between, "end": frame.end}
    kind = int(marks_pairs)

    def template(*pieces: str) -> list[str]:
        return [piece for piece in pieces if parts.get(piece.partition(":")[0], True)]

    return processors.TemplateProcessing(
        single=template("start", "$A", "end"),
        pair=template("start", "$A", "between", f"$B:{kind}", f"end:{kind}"),
        special_tokens=[
            {"id": part, "ids": list(ids), "tokens": list(map(name, ids))} for part, ids in parts.items() if ids
        ],
    )
