# @package _global_
# The tuned GPT: Qwen3's architecture, trained with Muon
defaults: [_transformer, _self_, /task: clm]

model:
  positions: rope
  position_base: 100000
  norm: rms
  norm_eps: 1e-6
  qk_norm: true
  expansion: 3
  activation: silu
  gated: true
  bias: false
  tied: false
  init: induction
