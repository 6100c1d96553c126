# @package _global_
# T5: an encoder-decoder that learns by writing out hidden spans
defaults: [_encoder_decoder, _self_, /task: denoise]

model:
  layers: ${size.layers}
  width: ${size.width}
  heads: 0
  context: ${size.denoising.context} # of the texts in pre-training. It can read longer ones.
  positions: relative
  norm: rms
  norm_eps: 1e-6
  activation: relu
  bias: false
  init: induction

noise: {kind: spans}
batch_size: ${size.denoising.batch_size}
budget:
  default: {tokens: "${size.denoising.tokens}", max_epochs: 16}
