# @package _global_
# What the Transformers with an encoder and a decoder share.
defaults: [_transformer, _self_]

model:
  kind: encoder_decoder
  layers: ${size.pairs.layers}
  decoder_layers: 0 # 0: as many as the encoder's
  width: ${size.pairs.width}
  heads: ${size.pairs.heads}
  position_base: 10000
  qk_norm: false
  expansion: 4
  gated: false
  tied: true
  scaled_embeddings: true
  attention_dropout: 0
  init: scaled

optim:
  lr: ${size.pairs.lr.${optim.kind}}
  head_scale: 0.5
  momentum: 0.95
  betas: [0.9, 0.98]
  warmup: 0.05
