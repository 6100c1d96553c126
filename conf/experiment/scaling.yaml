# @package _global_
# Small GPTs of four widths at three budgets, and the law that their losses follow
page: scaling

data: {test: none, holdout_bytes: 300000}
tokenizer: {size: 1024} # With more, the narrow models would be little else than their tables.
model: {context: 128}
trainer: {validations: 1}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.width: 32,48,64,96
      budget.flops: 4e11,8e11,16e11
