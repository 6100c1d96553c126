"""From a config's values to a plan, with every check that needs no data made before the data is read."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from lmlab.config import Page
from lmlab.data import Corpus, DataSpec
from lmlab.data.masking import MaskingSpec
from lmlab.data.noise import NoiseSpec
from lmlab.data.records import TASKS, Examples, Task, as_pairs
from lmlab.errors import LmlabError
from lmlab.models.estimator import Estimator, parse_estimator
from lmlab.resources import cores
from lmlab.specs import Count, Spec, parse
from lmlab.text import TokenizerSpec
from lmlab.text.chat import OURS
from lmlab.training.budget import BudgetSpec
from lmlab.training.estimation import Estimation
from lmlab.training.ranks import Ranks
from lmlab.training.settings import (
    LANGUAGE_METRICS,
    MASKED_METRICS,
    AdapterSpec,
    ChatSettings,
    HeadSettings,
    LoggerSpec,
    OptimSpec,
    PairSettings,
    PPOSettings,
    TrainerSpec,
)

if TYPE_CHECKING:  # torch is imported only for a network.
    from lmlab.bundles.stored import Stored
    from lmlab.training.plan import Course, Plan

_AUTO = {"lr": 1.0, "embedding_scale": 1.0, "head_scale": 1.0}  # the keys under optim that may be auto


class RunSpec(Spec, frozen=True):
    """The whole of conf/config.yaml."""

    model: dict[str, Any]  # Its kind says which spec reads it.
    task: Literal["clm", "mlm", "bilm", "embed", "denoise", Task]
    monitor: str
    size: dict[str, Any]  # Only a source of defaults for the other keys.
    data: DataSpec
    optim: dict[str, Any]  # Some values may wait for the network.
    adapter: AdapterSpec
    budget: BudgetSpec
    trainer: TrainerSpec
    logger: LoggerSpec
    batch_size: Count | Literal["auto"]
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    run_dir: str | None
    resume: str | None
    page: Page | None = None  # Only a sweep reads it.
    tokenizer: TokenizerSpec | None = None  # A pretrained model brings its own.
    head: HeadSettings | None = None
    masking: MaskingSpec | None = None
    noise: NoiseSpec | None = None
    pairs: PairSettings | None = None
    chat: ChatSettings | None = None
    ppo: PPOSettings | None = None

    def __post_init__(self) -> None:
        monitors = self._check_labelled(self.labelled) if self.labelled else self._check_unlabelled()
        if self.monitor not in monitors:
            raise LmlabError(f'monitor: task={self.task} has no "{self.monitor}". Choose from {", ".join(monitors)}')
        if self.optimizer(_AUTO).kind != "adamw" and self.optim["lr"] == "auto":
            raise LmlabError(f"With task={self.task}, only optim=adamw can choose its own rate. Set optim.lr")
        if self.pretrained and self.tokenizer:
            raise LmlabError("model=pretrained reads with the tokenizer that it was trained with. Leave tokenizer out")
        if not self.estimator:
            from lmlab import hardware
            from lmlab.training.start import parse_start

            parse_start(self.model)
            hardware.choose_precision(hardware.choose_device(self.trainer.device), self.trainer.precision)

    def _check_labelled(self, task: Task) -> tuple[str, ...]:
        from lmlab.evaluation.tasks import METRICS

        if (estimator := parse_estimator(self.model)) and estimator.task != "embed":
            raise LmlabError(f"model={estimator.kind} has no vectors, and so can't learn task={task}. Choose a network")
        if task == "ppo" and self.trainer.strategy == "fsdp":
            raise LmlabError("task=ppo writes its answers with a whole model on each device. Choose trainer=ddp")
        if task in ("translate", "sft", "dpo", "ppo"):
            self._check_kept_head()
        elif self.pretrained and self.model.get("context") is not None:
            raise LmlabError(f"model.context is for pre-training. With task={task}, set head.length")
        return METRICS[task]

    def _check_unlabelled(self) -> tuple[str, ...]:
        estimator = self.estimator
        if self.task != estimator.task if estimator else self.task == "embed":
            raise LmlabError(f"This model can't be trained with task={self.task}. Leave it out, or choose another")
        self._check_kept_head()
        if self.batch_size == "auto" and not self.pretrained:
            raise LmlabError(f"batch_size=auto is for fine-tuning. With task={self.task}, give a number")
        return {"mlm": MASKED_METRICS, "denoise": ("loss",)}.get(self.task, LANGUAGE_METRICS)

    def _check_kept_head(self) -> None:
        if self.adapter.kind == "frozen":
            raise LmlabError(f"adapter=frozen trains a new head, and task={self.task} has none. Leave it out")
        if not self.pretrained:
            if self.adapter.kind != "none":
                raise LmlabError(f"adapter={self.adapter.kind} is for model=pretrained. Leave it out")
            self.optimizer(_AUTO if self.chat else {})

    @property
    def pretrained(self) -> bool:
        return self.model.get("kind") == "pretrained"

    @property
    def labelled(self) -> Task | None:
        """The task, if it is one on labelled data."""
        return next((task for task in TASKS if task == self.task), None)

    @property
    def estimator(self) -> Estimator | None:
        return None if self.labelled else parse_estimator(self.model)

    def own_files(self) -> dict[str, str]:
        """The content behind settings that only name a template or a reward."""
        found = {"template": template} if self.chat and (template := self.chat.read_template()) else {}
        if self.ppo:
            from lmlab.training.judges import judge_identity

            found["reward"] = judge_identity(self.ppo)
        return found

    def optimizer(self, usual: dict[str, float]) -> OptimSpec:
        chosen = {key: value for key, value in usual.items() if self.optim.get(key) == "auto"}
        return parse(OptimSpec, self.optim | chosen, "optim")


def build_estimation(spec: RunSpec, corpus: Corpus) -> Estimation:
    assert spec.estimator
    threads = cores() if spec.trainer.threads == "auto" else spec.trainer.threads
    epochs = spec.budget.passes(len(corpus.train.tokens) - 1)
    return Estimation(spec.estimator, corpus, spec.seed, threads, spec.optimizer({}).lr, epochs, spec.budget.seconds)


def _on_dialogues(spec: RunSpec, examples: Examples, start: Stored, context: int) -> Course:
    from lmlab.training.instruction import DirectPreference, Imitation, Lesson, RewardModelling
    from lmlab.training.reinforcement import Reinforcement

    assert spec.chat
    lesson = Lesson(examples, start, context, spec.chat, spec.adapter, spec.batch_size, spec.seed, spec.monitor)
    if spec.ppo:
        return Reinforcement(lesson, spec.ppo)
    if spec.head:
        return RewardModelling(lesson, spec.head)
    return DirectPreference(lesson) if spec.task == "dpo" else Imitation(lesson)


def build_plan(spec: RunSpec, material: Corpus | Examples, start: Stored, ranks: Ranks) -> Plan:
    import torch

    from lmlab import hardware
    from lmlab.training.finetuning import FineTuning
    from lmlab.training.plan import Plan
    from lmlab.training.pretraining import COURSES
    from lmlab.training.start import PretrainedSpec, parse_start, window_length, with_pairs

    model, continued = parse_start(spec.model), start.task == "translate" and bool(start.weights)
    pairs = spec.pairs
    if spec.task == "sft" and isinstance(material, Examples) and start.architecture.writes_targets:
        splits: Any = {name: getattr(material, name) for name in ("train", "val", "test")}
        splits = {name: records and as_pairs(records) for name, records in splits.items()}
        material = replace(material, **splits)
        start, pairs = with_pairs(replace(start, chat=OURS), "translate", None), PairSettings("auto", 0.0, None)
    elif spec.task in ("translate", "denoise"):
        start = with_pairs(start, spec.task, spec.noise)
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(spec.seed)
            if isinstance(material, Corpus):
                context, masking = window_length(model, start.architecture, spec.task), spec.masking or MaskingSpec()
                noise = spec.noise or NoiseSpec()
                course: Course = COURSES[spec.task](
                    material, start, context, spec.adapter, spec.batch_size, spec.seed, masking, noise
                )
            elif pairs:
                from lmlab.training.translation import Translation

                context = window_length(model, start.architecture, "translate")
                course = Translation(material, start, context, pairs, spec.adapter, spec.batch_size, spec.seed)
                course.continued = continued and bool(material.val)
            elif spec.chat:
                course = _on_dialogues(spec, material, start, window_length(model, start.architecture, spec.task))
            else:
                assert spec.labelled and spec.head
                course = FineTuning(material, start, spec.labelled, spec.head, spec.adapter, spec.batch_size, spec.seed)
    except RuntimeError as error:
        if "allocate" not in str(error):
            raise
        raise LmlabError("The model does not fit in memory. Lower model.width, model.layers or model.context") from None
    network = course.network
    flops = network.flops_per_token(course.length)
    budget = spec.budget.resolve(course.batch_tokens, course.epoch_tokens, flops)
    if course.dropless:
        network.dropout = False
        network.train()
    elif isinstance(model, PretrainedSpec):
        network.dropout = not course.is_short(budget.steps) if model.dropout == "auto" else model.dropout
        network.train()
    sharded = spec.trainer.shards(ranks.count)
    recomputes = spec.trainer.activation_checkpointing
    work = hardware.Workload(
        width=network.architecture.width,
        context=course.length,
        batch_size=-(-course.batch_size // ranks.count),
        parameters=course.parameters // (ranks.count if sharded else 1),
        activations=network.recompute() if recomputes else network.backbone.activations_per_token(),
        kernels=network.backbone.kernels,
        flops=budget.steps and budget.steps * course.batch_tokens * flops / ranks.count,
        seconds=budget.seconds,
    )
    precision = hardware.safe_precision(spec.trainer.device, spec.trainer.precision, start.family)
    trainer = msgspec.structs.replace(spec.trainer, precision=precision)
    # With a new shape in every step, it has not been seen to pay.
    if (spec.labelled or spec.task == "denoise") and trainer.compile == "auto":
        trainer = msgspec.structs.replace(trainer, compile=False)
    chosen = hardware.choose(trainer, work, ranks.local, ranks.per_node)
    if sharded and chosen.precision in ("float16", "int16"):
        if trainer.precision != "auto":
            raise LmlabError(f"trainer=fsdp can't train in {chosen.precision}. Choose ddp, or another precision")
        trainer = msgspec.structs.replace(trainer, precision="float32")
        chosen = hardware.choose(trainer, work, ranks.local, ranks.per_node)
    return Plan(course, spec.optimizer(course.usual_rates(budget.steps)), budget, trainer, chosen, spec.monitor, ranks)
