# @package _global_
# What the tasks on instructions and conversations share.
defaults: [_finetuning, _self_]

batch_size: auto # 16, or 64 from 20,000 examples

chat:
  template: null # lmlab, plain or a Jinja file; null: the model's own, or else lmlab's

data: {holdout: 0.05, holdout_bytes: 100000}
budget:
  default: {max_epochs: 2, min_steps: 50}
