# GPT-2's second shape: a day or more on a GPU
layers: 24
width: 1024
context: 1024
batch_size: 512
tokens: 7_000_000_000
lr: {muon: 0.006, adamw: 0.0003, sgd: 0.1}
validations: 20
val_tokens: 524288
word2vec: {width: 300}
recurrent:
  layers: 4
  width: 2500
  embedding: 400
  context: 140
  batch_size: 128
  tokens: 3_000_000_000
  max_epochs: 12
  samples: 16384
  dropout: 0.15
  input_dropout: 0.15
  weight_drop: 0.2
  lr: {muon: 0.006, adamw: 0.001, sgd: 1}
nnlm: {width: 2048, embedding: 512, order: 8, batch_size: 1024, tokens: 3_000_000_000}
bert: {context: 512, batch_size: 512, tokens: 30_000_000_000, lr: {muon: 0.0015, adamw: 0.0001, sgd: 0.03}}
elmo:
  width: 8192
  embedding: 1024
  filters: [32, 32, 64, 128, 256, 512, 1024, 2048]
  highways: 2
  context: 32
  batch_size: 512
  dropout: 0.1
  words: 262144
  tokens: 5_000_000_000
pairs: {layers: 6, width: 1024, heads: 16, tokens: 15_000_000_000, lr: {muon: 0.002, adamw: 0.0003, sgd: 0.1}}
seq2seq: {layers: 7, width: 1024}
denoising: {bart_layers: 12, context: 512, batch_size: 256, tokens: 30_000_000_000}
