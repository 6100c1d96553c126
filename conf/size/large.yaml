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
