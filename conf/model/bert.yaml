# @package _global_
# BERT's encoder, trained on labelled data from scratch
defaults: [_transformer, _self_, /task: classify]

model:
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
  dropout: 0.1
  init: gpt2
