# @package _global_
# The Transformer as first published, with an encoder and a decoder
defaults: [_encoder_decoder, _self_, /task: translate]

model:
  context: 512
  positions: sinusoidal
  norm: layer
  norm_eps: 1e-5
  post_norm: false # true: norms after each part, as in the paper
  activation: relu
  bias: true
  dropout: 0.1

tokenizer: {languages: 2} # twice the usual number of pieces
budget:
  default: {tokens: "${size.pairs.tokens}", max_epochs: 12, min_steps: 300}
