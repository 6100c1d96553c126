"""The commands and the Python of the README and the manual are run, at a small budget and offline.

Tiny runs stand in for the hub's models, and a sweep's jobs run in this process, on one device. Of what needs the hub's
data, a cluster or several machines, only the settings are checked. Ranks and the page on plugins have their own tests.
"""

import gzip
import json
import re
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from tests.commands import invoke

import lmlab
from lmlab import config, run, sweeps
from lmlab.data.tables import Table, write_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(page for page in sorted(ROOT.glob("docs/*.md")) if page.name != "extending.md")]
ELSEWHERE = re.compile(r"^(torchrun|sbatch)|submitit|data=(hub|glue|conll2003)|data\.dump=")
SMALLER = {r"size=(base|large)": "size=tiny", r"n_trials=\d+": "n_trials=2", "seed=0,1,2": "seed=0"}
SMALLER |= {" MODEL|(?<==)MODEL": "runs/my-gpt", r"train \.\.\.": "train model=transformer"}
SMALLER |= {"lambada_openai,blimp": "questions.csv"}
SENTENCE = "the king man woman war civil a battle history of capital Paris France is cat sat on mat bank"
WORDS = SENTENCE.split()
TEXTS = [" ".join(WORDS[(n + k * (n % 7 + 1)) % len(WORDS)] for k in range(7)) + f" {n}." for n in range(60)]
CLASSIFY = ["task=classify", "data=files", "data.train=reviews.csv"]
TRANSLATE = ["task=translate", "data=files", "data.train=summaries.csv"]
STAND_INS = {
    "runs/my-gpt runs/gpt runs/lstm openai-community/gpt2": ["model=gpt"],
    "runs/my-bert distilbert/distilbert-base-uncased google-bert/bert-base-cased google-bert/bert-base-chinese "
    "sentence-transformers/all-MiniLM-L6-v2": ["model=bert"],
    "runs/my-classifier distilbert/distilbert-base-uncased-finetuned-sst-2-english": ["model=bert", *CLASSIFY],
    "runs/my-tagger": ["model=bert", "task=tag", "data=files", "data.train=test.conll"],
    "runs/my-transformer google-t5/t5-small google/flan-t5-small": ["model=t5", *TRANSLATE],
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(text):
    return [words for line in text.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


def briefly(overrides):
    if any(word.startswith("resume=") for word in overrides):
        return overrides
    kept, line = [word for word in overrides if not word.startswith("budget.")], " ".join(overrides)
    budget = ["budget.flops=2e9,4e9", "model.width=16,24,32"] if "=scaling" in line else ["budget.steps=2"]
    dump = ["data.dump=wiki_00"] * (not re.search(r"data=(?!wiki)|experiment=(kenlm|shakespeare)", line))
    answers = ["ppo.max_tokens=4", "ppo.batches=1"] * ("task=ppo" in line)
    trainer = ["trainer.validations=1", "trainer.device=cpu", "trainer.devices=1"]
    return [*kept, *budget, *dump, *answers, *trainer, "batch_size=2"]


def write_files(folder):
    def write(names, content):
        for path in (folder / name for name in names.split()):
            path.parent.mkdir(exist_ok=True)
            if isinstance(content, list):
                write_table(Table(list(content[0]), [list(row.values()) for row in content]), path)
            else:
                path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(content.encode()))

    def rows(**columns):
        return [{name: own.format(text=text, n=n % 2) for name, own in columns.items()} for n, text in enumerate(TEXTS)]

    lines = "".join(f"{text}\n" for text in TEXTS)
    write("corpus/a.txt 病历/a.txt corpus.txt input.txt", lines * 5)
    write(
        "wiki_00",
        "".join(f'<doc id="{n}" url="" title="{n}">\n{n}\n\n{text * 8}\n</doc>\n' for n, text in enumerate(TEXTS)),
    )
    write("text.txt article.txt sentences.txt nbest.txt news.en", "\n".join(TEXTS[:3]))
    for split, size in {"train": 60, "val": 4, "test": 4, "test_2016_flickr": 4}.items():
        for place in ("corpus", "multi30k")[split != "train" :]:
            write(f"{place}/{split}.en {place}/{split}.de", "\n".join(f"{split} {text}" for text in TEXTS[:size]))
    write("cmn.txt.gz", "".join(f"{text}\t第{n}句。\n" for n, text in enumerate(TEXTS)))
    write("reviews.csv reviews.xlsx new.csv test.csv", rows(sentence="{text}", label="class {n}"))
    write("reviews.jsonl.gz dev.jsonl", rows(body="{text}"))
    write("评论.xlsx", rows(评论="{text}", 标签="类{n}"))
    write("tickets.csv", rows(body="{text}", topics="all;class {n}"))
    write("summaries.csv", rows(source="{text}", target="the {n}"))
    write("instructions.json", rows(instruction="{text}", output="the {n}"))
    write("preferences.json", rows(instruction="{text}", chosen="the king", rejected="a cat"))
    write("questions.csv", rows(question="{text}", A="cat", B="king", answer="A")[:8])
    answer = {"text": ["king"], "answer_start": [0]}
    write(
        "questions.json",
        json.dumps([{"question": "Who?", "context": f"king {text}", "answers": answer} for text in TEXTS]),
    )
    tagged = [list(enumerate(text.split(), 1)) for text in TEXTS]
    write("test.conll", "\n".join("".join(f"{word} T{n % 2}\n" for n, word in words) for words in tagged))
    conllu = ("".join(f"{n}\t{word}\t_\tT{n % 2}\tX{n % 3}\t_\t0\t_\t_\t_\n" for n, word in words) for words in tagged)
    write("train.conllu dev.conllu tagged.conllu", "\n".join(conllu))
    write("other.arpa.gz", "\\data\\\nngram 1=3\n\n\\1-grams:\n-99\t<s>\n-0.3\t</s>\n-0.3\ta\n\n\\end\\\n")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("manual"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for names, job in STAND_INS.items():
            first, *others = names.split()
            lmlab.train(briefly([*job, f"run_dir={first}"]))
            for other in others:
                shutil.copytree(first, other)
    return folder


class InThisProcess:
    def start(self, values, environment, output):
        run.train_with(values)
        self.ended = [*getattr(self, "ended", []), SimpleNamespace(failure=None)]
        return self.ended[-1]

    def wait(self):
        return self.ended.pop(0)


def follow(words):
    if words[0] in ("make", "pip"):
        assert words[0] == "pip" or f"\n{words[1]}:" in (ROOT / "Makefile").read_text("utf-8")
        return
    line = shlex.join(words)
    for pattern, smaller in SMALLER.items():
        line = re.sub(pattern, smaller, line)
    words = shlex.split(line.replace("python train.py", "lmlab train"))
    if ELSEWHERE.search(line):
        config.SweepPlan.of([word for word in words if "=" in word], None)
        return
    assert words[0] == "lmlab"
    arguments = briefly(words[1:]) if words[1] in ("train", "prepare") else words[1:]
    assert invoke(*arguments, stdin=b"Hello\n").code == 0, line


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_what_a_page_shows_runs(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "work"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(sweeps, "Crew", lambda: nullcontext(InThisProcess()))
    monkeypatch.setitem(vars(lmlab), "train", lambda overrides: sweeps.train(briefly(overrides)))
    for language, text in blocks(page):
        if language == "python":
            exec(text, {"lmlab": lmlab})
        elif not language:
            for words in commands(text):
                follow(words)


def test_both_readmes_show_the_same():
    english, chinese = ([commands(text) for _, text in blocks(ROOT / f"README{tag}.md")] for tag in ("", ".zh-CN"))
    assert english == chinese


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], (
                    page,
                    anchor,
                )
