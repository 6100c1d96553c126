# @package _global_
# What the networks with a state of fixed size share.
defaults:
  - /tokenizer: bpe
  - _self_

model:
  context: ${size.recurrent.context} # how far back gradients flow; the state itself goes on
  samples: ${size.recurrent.samples} # words that stand in for a vocabulary over 4 times as large in training; 0: never
  tied: false # true: the head shares the embedding table

optim:
  lr: ${size.recurrent.lr.${optim.kind}}
  embedding_scale: 0.7
  head_scale: 0.7
  table_decay: 0.35
  warmup: 0.05
