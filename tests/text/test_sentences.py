import pytest

from lmlab.text.sentences import split_sentences


@pytest.mark.parametrize(
    "text",
    [
        "Mr. Smith met Dr. J. Doe at 3.5 km, e.g. in the U.S. Army.| He left!| “Why?” she asked.",
        "他说：“走吧。”|我们走了！|好",
        "a dog runs .| a cat sits .",
        "Am 3. Mai kam er.| Ja",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(text):
    assert split_sentences(text.replace("|", "")) == text.split("|")
