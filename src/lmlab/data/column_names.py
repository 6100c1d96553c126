"""What people call their columns. Each role has ranks of names: a name of an earlier rank wins over later ones."""

import re
from itertools import product

Ranks = list[list[str]]


def plain(name: str) -> str:
    """Without case, spaces and punctuation: "Review Text" and review_text are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def _ranks(*ranks: str) -> Ranks:
    return [rank.split() for rank in ranks]


TEXT = _ranks(
    "text 文本",
    "texts texta sentence review reviewtext reviewbody content comment commenttext body message tweet document "
    "utterance feedback 评论 评论内容 评价内容 文本内容 内容 句子 正文",
)
PAIRS = [
    ("text", "textpair"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("query", "document"),
    ("1string", "2string"),
    ("前提", "假设"),
    *(
        (stem + first, stem + second)
        for stem in ("text", "sentence", "sent", "s", "question", "q", "query", "文本", "句子", "问题")
        for first, second in ("12", "ab", "一二")
    ),
]
CLASS = _ranks(
    "label goldlabel 标签",
    "labels class category categories target sentiment polarity intent topic emotion tag tags isduplicate "
    "类别 分类 情感 情感倾向 意图",
)
SCORE = _ranks(
    "score similarity similarityscore relatedness relatednessscore 相似度 分数 得分",
    "label 标签",
    "rating stars target 评分",
)
WORDS = _ranks("tokens words token word form 词 词语 分词", *(" ".join(rank) for rank in TEXT))
TAGS = _ranks("tags tag labels label 标签 标注", "nertags nertag ner", "upos", "postags pos 词性")
QUESTION = _ranks("question 问题", "query")
CONTEXT = _ranks("context 上下文", "passage paragraph document 段落 文章 原文", "text 文本")
ANSWER = _ranks("answers answer answertext 答案", "label 标签 回答")
ANSWER_START = _ranks("answerstart answerstarts", "start 答案位置")
ARTICLE = _ranks("title 标题")
_SIDES = {
    "source src sourcetext srctext sourcesentence 源语言": "target tgt trg targettext tgttext targetsentence 目标语言",
    "input inputs inputtext 输入": "output outputs outputtext target targets targettext 输出",
    "source original text sentence 原文": "translation reference 译文 翻译",
    "article document dialogue text content 文章 正文 原文": "summary highlights abstract 摘要",
    "question prompt 问题": "answer response completion 答案 回答",
    "text sentence 文本": "target label 标签",
}
SOURCE_AND_TARGET = [pair for sides in _SIDES.items() for pair in product(*_ranks(*sides))]

ID = re.compile(
    r"(?i:(.*[\W_])?(id|ids|idx|index|uid|guid|uuid|qid\d?|pid)|no\.?|nr\.?|#|row|key|unnamed: \d+)"
    r"|.*([a-z\u4e00-\u9fff](Id|ID)|[\u4e00-\u9fff]id|编号|序号|单号)"
)
USUAL = {
    name
    for ranks in (TEXT, PAIRS, CLASS, SCORE, WORDS, TAGS, QUESTION, CONTEXT, ANSWER, ARTICLE, [["id", "编号", "序号"]])
    for rank in ranks
    for name in rank
} | {name for pair in SOURCE_AND_TARGET for name in pair}
