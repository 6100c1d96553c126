"""T5, Flan-T5 and BART: into lmlab, and out again."""

import json
import logging
import random
from dataclasses import replace
from itertools import product

import pytest
import torch
import transformers
from msgspec import structs
from safetensors.torch import load_file, save_file
from tests.hf.own_models import AWKWARD, awkward_text, random_model
from tests.hf.references import CORPUS, PAIRS, TEXTS, draw_weights, edit, tokenizer_of
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import lmlab
from lmlab.bundles.hf import read_model, write_model
from lmlab.bundles.neural import assemble, read_bundle
from lmlab.bundles.stored import TABLE, Stored
from lmlab.config import compose
from lmlab.decoding.settings import Search
from lmlab.errors import LmlabError
from lmlab.models.networks import parse_architecture
from lmlab.objectives.denoiser import with_noise
from lmlab.objectives.pair_spec import PairSpec
from lmlab.objectives.pairs import PairBatch
from lmlab.objectives.rows import Tally
from lmlab.objectives.translator import Translator

_T5 = {"d_model": 24, "d_kv": 10, "d_ff": 40, "num_layers": 3, "num_decoder_layers": 2, "num_heads": 5}
_BART = {"d_model": 24, "encoder_layers": 2, "decoder_layers": 3, "max_position_embeddings": 256}
_BART |= {f"{side}_ffn_dim": 40 for side in ("encoder", "decoder")}
_BART |= {f"{side}_attention_heads": 4 for side in ("encoder", "decoder")}
VARIANTS = {  # the family, its options, and whether the head has a table of its own
    "t5": ("t5", {}, False),
    "flan": ("t5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}, True),
    "t5 tied and unscaled": ("t5", {"feed_forward_proj": "gated-silu", "tie_word_embeddings": False}, False),
    "t5 untied and scaled": ("t5", {"feed_forward_proj": "gelu"}, True),
    "bart": ("bart", {}, False),
    "bart untied and scaled": ("bart", {"scale_embedding": True, "activation_function": "relu"}, True),
}
SOURCES = [*TEXTS, *PAIRS]
SENTENCES = [
    f"{subject} {deed} {place}."
    for subject, deed, place in product(
        ["Two young girls", "The baker's dog"],
        ["played with a ball", "didn't want to wait", "stood, as if frozen,"],
        ["on the beach", "in front of a café in Zürich", "at 5 o'clock", "while 1,200 people watched the game"],
    )
]


def save_pair_model(folder, variant, **generation):
    family, options, untied = VARIANTS[variant]
    tokenizer = tokenizer_of("t5" if family == "t5" else "roberta")
    values = (_T5 | {"decoder_start_token_id": 0} if family == "t5" else _BART) | options
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer) + 3, **values)
    model = AutoModelForSeq2SeqLM.from_config(config)
    if untied:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    draw_weights([*model.named_parameters(), *model.named_buffers()])
    # So that texts end, and at different lengths.
    if family == "bart":
        model.final_logits_bias[0, tokenizer.eos_token_id] += 2
    else:
        model.lm_head.weight.data[tokenizer.eos_token_id] *= 3
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    edit(folder / "generation_config.json", **{"forced_eos_token_id": None} | generation)
    return read(folder)


def own_model(name, tokenizer, *overrides):
    config = compose([f"model={name}", "model.width=24", "model.heads=4", "model.context=256", *overrides])
    pairs = PairSpec((tokenizer.specials.bos,), Search(beams=3, no_repeat=2, max_tokens=12), "cat: ", "parts", 7, 256)
    if "noise" in config:
        pairs = with_noise(pairs, config["noise"]["kind"], tokenizer.size)
    stored = Stored(parse_architecture(config["model"]), tokenizer, {}, "translate", pairs=pairs)
    draw_weights((weights := dict(assemble(stored, training=True).named_parameters())).items())
    for name in weights.keys() & {TABLE, "head.weight"}:  # No bytes: programs differ on broken UTF-8.
        weights[name].data[4:260] *= 0.01 if tokenizer.kind == "bpe" else 1
    return replace(stored, weights={name: weight.detach() for name, weight in weights.items()})


def read(source):
    return read_model(str(source), "model")


def reference(source):
    model, report = AutoModelForSeq2SeqLM.from_pretrained(source, dtype=torch.float32, output_loading_info=True)
    assert not report["missing_keys"], report
    return model, AutoTokenizer.from_pretrained(source, split_special_tokens=True)


def framed(stored, texts):
    frame = stored.tokenizer.frame
    return [[*frame.start, *ids, *frame.end] for ids in stored.tokenizer.encode_batch(texts)]


@torch.no_grad()
def difference(stored, source, texts=SOURCES):
    """The largest between our logits and transformers', on a padded batch. The longest text outruns T5's buckets."""
    (model, tokenizer), network = reference(source), assemble(stored)
    texts = [*texts, "a cat " * 70]
    batch, sources = tokenizer(texts, padding=True, return_tensors="pt"), framed(stored, texts)
    assert sources == tokenizer(texts).input_ids
    targets, opening = [[*ids[:200], 1] for ids in stored.tokenizer.encode_batch(texts[::-1])], stored.pairs.opening[:1]
    inputs = tokenizer.pad({"input_ids": [[*opening, *ids[:-1]] for ids in targets]}, return_tensors="pt")
    theirs = model(**batch, decoder_input_ids=inputs.input_ids).logits[inputs.attention_mask.bool()]
    return (network.head(network.states(PairBatch(sources, targets, opening))[0]) - theirs).abs().max().item()


def translations(stored, texts, search=None):
    translator, pairs = Translator(assemble(stored), stored.tokenizer, stored.pairs), stored.pairs
    return [found[0].text for found in translator.translate(texts, search or pairs.search, 1, pairs.prefix, Tally())]


def generated(source, texts, prefix="", **settings):
    model, tokenizer = reference(source)
    batch = tokenizer([prefix + text.strip() for text in texts], padding=True, return_tensors="pt")
    return [
        text.strip() for text in tokenizer.batch_decode(model.generate(**batch, **settings), skip_special_tokens=True)
    ]


def assert_exports(stored, folder, texts=SOURCES):
    """Plain `generate` gives our translations, and so does lmlab when it reads the export."""
    write_model(stored, folder)
    again, ours = read(folder), translations(stored, texts)
    assert generated(folder, texts, stored.pairs.prefix) == ours == translations(again, texts)
    assert (again.pairs, again.tokenizer.size) == (stored.pairs, stored.tokenizer.size)
    assert difference(stored, folder) < 1e-4
    return again


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_hub_model_and_its_export_give_the_logits_of_transformers(tmp_path, variant):
    stored = save_pair_model(tmp_path / "base", variant, max_length=12)
    assert stored.architecture.tied != VARIANTS[variant][2]
    assert difference(stored, tmp_path / "base") < 1e-4
    assert assert_exports(stored, tmp_path / "out").family == stored.family


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 1},
        {"num_beams": 1, "no_repeat_ngram_size": 2, "min_length": 6},
        {"num_beams": 4},
        {"num_beams": 4, "length_penalty": 0.0},
        {"num_beams": 3, "length_penalty": 2.0, "min_new_tokens": 4},
        {"num_beams": 3, "length_penalty": 2.0, "early_stopping": True},
        {"num_beams": 5, "length_penalty": -0.5, "no_repeat_ngram_size": 3, "early_stopping": True},
        {"num_beams": 4, "length_penalty": 0.6, "no_repeat_ngram_size": 2, "max_length": None, "max_new_tokens": 9},
    ],
    ids=str,
)
@pytest.mark.parametrize(("variant", "forced"), [("flan", None), ("bart", None), ("bart", 0)])
def test_the_models_own_search_finds_what_generate_finds(tmp_path, variant, forced, settings):
    settings = {"min_length": 0, "max_length": 16, "forced_bos_token_id": forced} | settings
    stored, beams = save_pair_model(tmp_path, variant, **settings), settings["num_beams"]
    (model, tokenizer), pairs = reference(tmp_path), stored.pairs
    theirs = model.generate(
        **tokenizer(SOURCES, padding=True, return_tensors="pt"),
        **{"num_return_sequences": beams, "return_dict_in_generate": True, "output_scores": True},
        suppress_tokens=list(stored.tokenizer.unused),
    )
    translator = Translator(assemble(stored), stored.tokenizer, pairs)
    found = [one for own in translator.search(framed(stored, SOURCES), pairs.search, beams) for one in own]
    for (ids, _), row in zip(found, theirs.sequences.tolist(), strict=True):
        ours = [*pairs.opening, *ids]
        assert row[: len(ours)] == ours
        assert {*row[len(ours) :]} <= {tokenizer.pad_token_id, tokenizer.eos_token_id}
    if beams > 1:
        assert [score for _, score in found] == pytest.approx(theirs.sequences_scores.tolist(), abs=1e-4)
        assert translator.search(framed(stored, SOURCES), pairs.search)[1][0][0] == found[beams][0]


def test_a_bare_bart_has_its_settings_in_its_config(tmp_path):
    save_pair_model(tmp_path / "whole", "bart")
    transformers.BartModel.from_pretrained(tmp_path / "whole").save_pretrained(tmp_path)
    tokenizer_of("roberta").backend_tokenizer.model.save(str(tmp_path))
    edit(
        tmp_path / "config.json", forced_bos_token_id=0, num_beams=2, min_length=56, max_length=142, early_stopping=True
    )
    stored, search = read(tmp_path), Search(beams=2, min_tokens=54, max_tokens=140, hasty=True)
    assert stored.pairs == PairSpec((2, 0), search, usual=256, longest=256, noise="infilling")
    assert difference(stored, tmp_path) < 1e-4


def test_a_bart_whose_table_has_no_row_for_the_mask(tmp_path):
    save_pair_model(tmp_path, "bart", max_length=12)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.add_tokens(["one", "two", "three"], special_tokens=True)  # for the spare rows
    tokenizer.add_special_tokens({"mask_token": "<gap>"})
    tokenizer.save_pretrained(tmp_path)
    stored = read(tmp_path)
    assert (stored.tokenizer.size, stored.tokenizer.specials.mask) == (tokenizer.mask_token_id, None)
    assert stored.pairs.noise is None


def test_a_flan_of_transformers_4_with_every_copy_of_its_table(tmp_path):
    save_pair_model(tmp_path, "flan")
    config = json.loads((tmp_path / "config.json").read_bytes()) | {"tie_word_embeddings": False}
    derived = ("dense_act_fn", "is_gated_act", "scale_decoder_outputs")
    (tmp_path / "config.json").write_text(json.dumps({key: config[key] for key in config.keys() - derived}))
    file = tmp_path / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    copies = {f"{side}.embed_tokens.weight": weights["shared.weight"].clone() for side in ("encoder", "decoder")}
    save_file(weights | copies, file)
    assert difference(read(tmp_path), tmp_path) < 1e-4
    for changed, message in [
        (weights | {"decoder.embed_tokens.weight": -weights["shared.weight"]}, "decoder.embed_tokens.weight that"),
        (weights | {"decoder.extra.weight": torch.ones(1)}, "no place for, decoder.extra.weight"),
        ({name: weights[name] for name in weights.keys() - {"lm_head.weight"}}, "no weight lm_head.weight"),
    ]:
        save_file(changed, file)
        with pytest.raises(LmlabError, match=message):
            read(tmp_path)


@pytest.mark.parametrize(
    ("variant", "changes", "named"),
    [
        ("t5", {"relative_attention_num_buckets": 16}, None),
        ("t5", {"relative_attention_max_distance": 64}, None),
        ("t5", {"dense_act_fn": "quick_gelu"}, None),
        ("t5", {"is_encoder_decoder": False}, None),
        ("t5", {"architectures": ["T5EncoderModel"]}, "architecture T5EncoderModel"),
        ("t5", {"lmlab": {"sentinels": [9999]}}, "sentinel 9999"),
        ("t5", {"lmlab": {"search": {"beams": 0}}}, "beams is 0"),
        ("bart", {"decoder_ffn_dim": 8}, None),
        ("bart", {"decoder_attention_heads": 2}, None),
        ("bart", {"normalize_before": True}, None),
        ("bart", {"architectures": ["BartForSequenceClassification"]}, "architecture BartForSequence"),
    ],
)
def test_an_unsupported_option_is_refused_by_name(tmp_path, variant, changes, named):
    save_pair_model(tmp_path, variant)
    edit(tmp_path / "config.json", **changes)
    with pytest.raises(LmlabError, match=named or f"has {next(iter(changes))}="):
        read(tmp_path)


def test_generation_settings_that_are_not_followed_are_named(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "lmlab"):
        save_pair_model(tmp_path, "t5", repetition_penalty=1.0, do_sample=False, suppress_tokens=[0])
        assert "asks for" not in caplog.text
        save_pair_model(tmp_path, "t5", repetition_penalty=2.5, early_stopping="never")
    assert 'repetition_penalty=2.5, early_stopping="never"' in caplog.text
    with pytest.raises(LmlabError, match=r'generation_config.json \(num_beams="four"'):
        save_pair_model(tmp_path, "t5", num_beams="four")


def assert_tokenizes_alike(ours, source):
    theirs, draw = AutoTokenizer.from_pretrained(source, split_special_tokens=True), random.Random(0)
    texts = ["", *AWKWARD, *SENTENCES, "<extra_id_1> a<extra_id_0>", "He is n't , ' it 's so . ﬁ ½ ！", *CORPUS]
    texts += [awkward_text(draw, parts) for parts in [*[10] * 200, 5000]]
    for text, ids in zip(texts, ours.encode_batch(texts), strict=True):
        whole = [*ours.frame.start, *ids, *ours.frame.end]
        assert whole == theirs.encode(text), repr(text)
        assert ours.decode(whole) == theirs.decode(whole, skip_special_tokens=True)


@pytest.mark.parametrize("clean_up", [False, True])
def test_t5s_tokenizer_gives_the_ids_and_text_of_transformers(tmp_path, clean_up):
    save_pair_model(tmp_path, "t5")
    edit(tmp_path / "tokenizer_config.json", clean_up_tokenization_spaces=clean_up)
    stored = read(tmp_path)
    assert_tokenizes_alike(stored.tokenizer, tmp_path)
    assert [stored.tokenizer.piece(token) for token in stored.pairs.sentinels] == [f"<extra_id_{n}>" for n in range(8)]


@pytest.mark.parametrize(
    ("name", "overrides"),
    [("t5", []), ("t5", ["model.tied=false", "model.decoder_layers=1"]), ("ul2", []), ("bart", [])],
)
def test_our_own_models_give_our_translations_in_transformers(tmp_path, pieces, name, overrides):
    stored = own_model(name, pieces, *overrides)
    again = assert_exports(stored, tmp_path / "out")
    assert again.family == name.replace("ul2", "t5")
    names = [f"<extra_id_{n}>" for n in range(100 * (name != "bart"))] + ["[R]", "[S]", "[X]"] * (name == "ul2")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert tokenizer.convert_tokens_to_ids(names) == [*stored.pairs.sentinels, *stored.pairs.modes]
    assert len(tokenizer) == len(stored.weights[TABLE])
    assert_exports(again, tmp_path / "twice")


def test_new_sentinels_after_a_hub_tokenizer_that_has_its_own(tmp_path):
    assert_exports(own_model("t5", save_pair_model(tmp_path / "base", "t5").tokenizer), tmp_path / "out")


def test_what_transformers_cannot_express_is_refused_by_name(tmp_path, pieces):
    t5 = own_model("t5", pieces)
    for stored, named in [
        (own_model("transformer", pieces), "model.positions=sinusoidal"),
        (replace(t5, architecture=parse_architecture(compose(["model=seq2seq"])["model"])), "model.kind=seq2seq"),
        (replace(t5, architecture=structs.replace(t5.architecture, qk_norm=True)), "model.qk_norm=true"),
        (random_model(t5.architecture, pieces, "classify"), "task=classify"),
    ]:
        with pytest.raises(LmlabError, match=named):
            write_model(stored, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("variant", "task", "adapter"),
    [
        ("t5", "translate", "lora"),
        ("bart", "translate", "none"),
        ("flan", "denoise", "none"),
        ("bart", "denoise", "lora"),
    ],
)
def test_training_goes_on_and_its_export_gives_our_logits(tmp_path, variant, task, adapter):
    save_pair_model(tmp_path / "base", variant, forced_bos_token_id=0 if variant == "bart" else None)
    rows = [f"the {animal} sat {'a' * number},a {animal}\n" for number in range(20) for animal in ("cat", "dog")]
    file = tmp_path / ("pets.csv" if task == "translate" else "pets.txt")
    file.write_text("".join(["source,target\n", *rows * (1 if task == "translate" else 9)]), "utf-8")
    start = ["model=pretrained", f"model.source={tmp_path / 'base'}", f"task={task}", f"adapter={adapter}"]
    data = ["data=files", f"data.train={file}", "model.context=64", "budget.steps=2", f"run_dir={tmp_path / 'run'}"]
    run = lmlab.train([*start, *data, "trainer=cpu", "trainer.precision=float32"]).path
    lmlab.load(run).export(tmp_path / "out", "hf")
    assert difference(read_bundle(run), tmp_path / "out") < 1e-4
    assert read(tmp_path / "out").pairs == read_bundle(run).pairs


@pytest.mark.hub
@pytest.mark.parametrize(
    "name", ["google-t5/t5-small", "google/flan-t5-small", pytest.param("facebook/bart-base", marks=pytest.mark.slow)]
)
def test_a_published_model_and_its_export_give_the_outputs_of_transformers(tmp_path, name):
    stored, prefix = read(name), "translate English to German: " * ("t5" in name)
    assert_tokenizes_alike(stored.tokenizer, name)
    texts = [prefix + sentence for sentence in SENTENCES]
    for beams in (1, 4):
        search = replace(stored.pairs.search, beams=beams, max_tokens=64 - len(stored.pairs.opening))
        ours = translations(stored, texts, search)
        assert ours == generated(name, texts, num_beams=beams, max_length=64, forced_eos_token_id=None)
    write_model(stored, tmp_path / "out")
    assert generated(tmp_path / "out", texts[:6], max_length=64) == ours[:6]
    imported, exported = (difference(stored, source, texts[::4]) for source in (name, tmp_path / "out"))
    (tmp_path / "out" / "model.safetensors").unlink()
    print(f"{name}: {imported:.1e} imported, {exported:.1e} exported")
    assert max(imported, exported) < 1e-4
