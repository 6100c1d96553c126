import pytest
import sacrebleu

from lmlab.data.records import Pair
from lmlab.evaluation.translation import score_translations


@pytest.mark.parametrize(
    ("references", "texts", "tokenize"),
    [
        (
            ["The cat sat on the mat.", "Der Hund (狗) bellt laut."],
            ["the cat sat on the mat.", "Der Hund bellt"],
            "13a",
        ),
        (["猫坐在垫子上。", "Tom 不喜欢下雨。"], ["猫坐在地上。", "Tom 不喜欢下雪。"], "zh"),
    ],
)
def test_scores_are_those_of_sacrebleu(references, texts, tokenize):
    report = score_translations([Pair("a", reference) for reference in references], texts)
    assert 0 < report.metrics["bleu"] == sacrebleu.corpus_bleu(texts, [references], tokenize=tokenize).score
    assert report.metrics["chrf"] == sacrebleu.corpus_chrf(texts, [references]).score
    assert f"case:mixed|eff:no|tok:{tokenize}|" in report.signatures["bleu"]
