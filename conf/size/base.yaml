# GPT-2's smallest shape: hours on a GPU
layers: 12
width: 768
context: 1024
batch_size: 256
tokens: 2_500_000_000
lr: {muon: 0.008, adamw: 0.0006, sgd: 0.1}
validations: 20
val_tokens: 524288
word2vec: {width: 300}
recurrent:
  layers: 3
  width: 1150
  embedding: 400
  context: 70
  batch_size: 128
  tokens: 1_000_000_000
  max_epochs: 12
  samples: 8192
  dropout: 0.15
  input_dropout: 0.15
  weight_drop: 0.2
  lr: {muon: 0.008, adamw: 0.002, sgd: 1}
nnlm: {width: 1024, embedding: 256, order: 6, batch_size: 1024, tokens: 1_000_000_000}
bert: {context: 512, batch_size: 256, tokens: 10_000_000_000, lr: {muon: 0.002, adamw: 0.0001, sgd: 0.03}}
elmo:
  width: 4096
  embedding: 512
  filters: [32, 32, 64, 128, 256, 512, 1024]
  highways: 2
  context: 32
  batch_size: 256
  dropout: 0.1
  words: 262144
  tokens: 2_000_000_000
pairs: {layers: 6, width: 512, heads: 8, tokens: 5_000_000_000, lr: {muon: 0.004, adamw: 0.0007, sgd: 0.1}}
seq2seq: {layers: 3, width: 1000}
denoising: {bart_layers: 6, context: 512, batch_size: 128, tokens: 10_000_000_000}
