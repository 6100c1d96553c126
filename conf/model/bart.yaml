# @package _global_
# BART: an encoder-decoder that learns by restoring a whole text from its shuffled and masked copy
defaults: [_encoder_decoder, _self_, /task: denoise]

model:
  layers: ${size.denoising.bart_layers}
  width: ${size.width}
  heads: 0
  context: ${size.denoising.context}
  positions: learned
  position_offset: 2
  norm: layer
  norm_eps: 1e-5
  post_norm: true
  scaled_embeddings: false
  activation: gelu
  bias: true

noise: {kind: infilling}
batch_size: ${size.denoising.batch_size}
budget:
  default: {tokens: "${size.denoising.tokens}", max_epochs: 16}
