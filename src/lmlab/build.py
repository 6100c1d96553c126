"""From a config's values to a plan, with every check that needs no data made before the data is read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from lmlab.data import Corpus, DataSpec
from lmlab.data.windows import Lanes, Windows
from lmlab.errors import LmlabError
from lmlab.models.estimator import Estimator, parse_estimator
from lmlab.resources import cores
from lmlab.specs import Count, Spec
from lmlab.text import TokenizerSpec
from lmlab.training.budget import BudgetSpec
from lmlab.training.estimation import Estimation
from lmlab.training.settings import OptimSpec, TrainerSpec

if TYPE_CHECKING:  # torch is imported only for a network.
    from lmlab.training.plan import Plan


class LoggerSpec(Spec, frozen=True):
    kind: Literal["local"]


class RunSpec(Spec, frozen=True):
    """The whole of conf/config.yaml."""

    model: dict[str, Any]  # Its kind says which spec reads it.
    task: Literal["clm", "embed"]
    monitor: Literal["loss", "perplexity", "word_perplexity", "bits_per_byte"]
    size: dict[str, Any]  # Only a source of defaults for the other keys.
    data: DataSpec
    tokenizer: TokenizerSpec
    optim: OptimSpec
    budget: BudgetSpec
    trainer: TrainerSpec
    logger: LoggerSpec
    batch_size: Count
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    run_dir: str | None
    resume: str | None

    def __post_init__(self) -> None:
        if not (estimator := self.estimator):
            from lmlab import hardware
            from lmlab.models.networks import parse_architecture

            parse_architecture(self.model)
            hardware.choose_precision(hardware.choose_device(self.trainer.device), self.trainer.precision)
        if self.task != (task := estimator.task if estimator else "clm"):
            raise LmlabError(f"This model can't be trained with task={self.task}. Leave it out, or set task={task}")

    @property
    def estimator(self) -> Estimator | None:
        return parse_estimator(self.model)


def build_estimation(spec: RunSpec, corpus: Corpus) -> Estimation:
    assert spec.estimator
    threads = cores() if spec.trainer.threads == "auto" else spec.trainer.threads
    epochs = spec.budget.passes(len(corpus.train.tokens) - 1)
    return Estimation(spec.estimator, corpus, spec.seed, threads, spec.optim.lr, epochs, spec.budget.seconds)


def build_plan(spec: RunSpec, corpus: Corpus) -> Plan:
    import torch

    from lmlab import hardware
    from lmlab.models.networks import parse_architecture
    from lmlab.objectives.causal import CausalModel
    from lmlab.training.plan import Plan

    architecture = parse_architecture(spec.model)
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(spec.seed)
            network = CausalModel(architecture, corpus.tokenizer.size)
    except RuntimeError as error:
        if "allocate" not in str(error):
            raise
        raise LmlabError("The model does not fit in memory. Lower model.width, model.layers or model.context") from None
    if network.head.bias is not None:
        network.head.prime(torch.from_numpy(corpus.train.counts(corpus.tokenizer.size)))
    order = Windows if network.backbone.carried is None else Lanes
    windows = order(corpus.train, architecture.context, spec.batch_size, spec.seed)
    flops = network.flops_per_token()
    budget = spec.budget.resolve(windows.batch_tokens, windows.epoch_tokens, flops)
    work = hardware.Workload(
        width=architecture.width,
        context=windows.length,
        batch_size=spec.batch_size,
        parameters=network.count_parameters(),
        activations=network.backbone.activations_per_token(),
        kernels=network.backbone.kernels,
        flops=budget.steps and budget.steps * windows.batch_tokens * flops,
        seconds=budget.seconds,
    )
    chosen = hardware.choose(spec.trainer, work)
    return Plan(network, corpus, windows, spec.optim, budget, spec.trainer, chosen, spec.monitor)
