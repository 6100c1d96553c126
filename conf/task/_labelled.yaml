# @package _global_
# What the tasks on labelled data share. These settings win over the model's, which are for pre-training.
defaults:
  - _self_
  - override /optim: adamw

head:
  length: 512 # the most tokens in a sequence, if the model can read so many
  pooling: null # the state that stands for a text (first, last or mean) or a word (first or last); null: by the model
  reader: null # the width of a two-way LSTM between backbone and output; 0: none; null: only on word vectors
  dropout: 0.1

batch_size: auto # 32, and 64 where that leaves an epoch enough steps
data: {holdout: 0.1, holdout_bytes: 200000}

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
