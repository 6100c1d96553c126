# A minute or two on a laptop
layers: 2
width: 128
context: 256
batch_size: 8
tokens: 1_600_000
lr: {muon: 0.017, adamw: 0.004, sgd: 0.5}
validations: 5
val_tokens: 16384
word2vec: {width: 100}
recurrent:
  layers: 1
  width: 256
  embedding: 128
  context: 32
  batch_size: 64
  tokens: 3_000_000
  max_epochs: 4
  samples: 1024
  dropout: 0.03
  input_dropout: 0
  weight_drop: 0.03
  lr: {muon: 0.025, adamw: 0.01, sgd: 2}
nnlm: {width: 256, embedding: 128, order: 4, batch_size: 64, tokens: 3_400_000}
bert: {context: 64, batch_size: 32, tokens: 3_000_000, lr: {muon: 0.01, adamw: 0.002, sgd: 0.3}}
elmo:
  width: 128
  embedding: 64
  filters: [16, 16, 32, 64]
  highways: 1
  context: 32
  batch_size: 64
  dropout: 0
  words: 8192
  tokens: 1_600_000
pairs: {layers: 2, width: 128, heads: 4, tokens: 8_000_000, lr: {muon: 0.012, adamw: 0.002, sgd: 0.3}}
seq2seq: {layers: 1, width: 192}
denoising: {bart_layers: 2, context: 128, batch_size: 16, tokens: 1_600_000}
