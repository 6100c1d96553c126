# @package _global_
# GPT-2 as published, trained with AdamW
defaults:
  - _transformer
  - _self_
  - /task: clm
  - override /optim: adamw

model:
  positions: learned
  position_base: 10000
  norm: layer
  norm_eps: 1e-5
  qk_norm: false
  expansion: 4
  activation: gelu_tanh
  gated: false
  bias: true
  tied: true
  init: gpt2

optim:
  embedding_scale: ${optim.head_scale} # The positions start as small as the tied tokens.
