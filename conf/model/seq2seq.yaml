# @package _global_
# The recurrent encoder-decoder, by default with Bahdanau's attention
defaults:
  - /tokenizer: bpe
  - _self_
  - /task: translate

model:
  kind: seq2seq
  cell: lstm # or gru
  attention: bahdanau # dot, or none: one fixed vector
  layers: ${size.seq2seq.layers} # the encoder's; the decoder has one more
  width: ${size.seq2seq.width}
  context: 256 # the longest source or target in training
  dropout: 0.1
  tied: true

optim:
  lr: ${size.pairs.lr.${optim.kind}}
  head_scale: 0.5
  momentum: 0.95
  betas: [0.9, 0.98]
  warmup: 0.05
tokenizer: {languages: 2} # twice the usual number of pieces
budget:
  default: {tokens: "${size.pairs.tokens}", max_epochs: 12, min_steps: 300}
