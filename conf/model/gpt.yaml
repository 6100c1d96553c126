# @package _global_
# The tuned GPT: Qwen3's architecture, trained with Muon
defaults: [_transformer, _self_, /task: clm]

model:
  positions: rope # or learned, sinusoidal, relative
  position_base: 100000 # of the wavelengths, for rope and sinusoidal
  norm: rms # or layer
  norm_eps: 1e-6
  qk_norm: true # also normalise each head's queries and keys
  expansion: 3 # the feed-forward network's width over the model's
  activation: silu # or relu, gelu, gelu_tanh
  gated: true # with silu, SwiGLU
  bias: false
  tied: false # true: the head shares the embedding table
  init: induction # the first weights; or scaled, gpt2
