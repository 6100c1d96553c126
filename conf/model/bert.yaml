# @package _global_
# BERT: an encoder that learns by restoring masked tokens
defaults: [_transformer, _self_, /task: mlm]

model:
  context: ${size.bert.context}
  causal: false
  post_norm: true
  segments: 2
  pooler: tanh
  positions: learned
  position_base: 10000
  norm: layer
  norm_eps: 1e-12
  qk_norm: false
  expansion: 4
  activation: gelu
  gated: false
  bias: true
  tied: true
  init: neighbours

batch_size: ${size.bert.batch_size}
optim:
  lr: ${size.bert.lr.${optim.kind}}
  embedding_scale: 0.05 # Here that is the positions, which the heads aim by.
  head_scale: 0.8
  vector_scale: 0.1
  momentum: 0.95
  betas: [0.9, 0.99]
  warmup: 0.1 # With its norms after each half, it collapses more easily than a GPT.
budget:
  default:
    tokens: ${size.bert.tokens}
    max_epochs: 16 # Each pass hides other tokens.
