# @package _global_
# How trained weights go on learning, and how anything learns from labelled data.
defaults:
  - _self_
  - override /optim: adamw

batch_size: auto # labelled data: 32, or 64 from 50,000 examples; text: what leaves an epoch 400 steps

optim: # auto: by the width and the size of the weights, the adapter and the length of the run
  lr: auto
  embedding_scale: auto
  head_scale: auto
  vector_scale: 1
  betas: [0.9, 0.99]
  weight_decay: 0.01
  table_decay: 0
  warmup: 0.06
  decay: 0.94

trainer:
  validations: auto # twice an epoch, and at most five times
  val_tokens: auto # 3% of those that are trained on, and at least 24,576
  patience: 3

budget:
  default: {tokens: null, flops: 1.2e14, min_epochs: 1, max_epochs: 4, min_steps: 100}
