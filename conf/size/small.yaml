# Minutes on a GPU
layers: 6
width: 384
context: 512
batch_size: 32
tokens: 300_000_000
lr: {muon: 0.012, adamw: 0.0015, sgd: 0.3}
validations: 10
val_tokens: 131072
word2vec: {width: 200}
recurrent:
  layers: 2
  width: 768
  embedding: 384
  context: 64
  batch_size: 128
  tokens: 300_000_000
  max_epochs: 8
  samples: 8192
  dropout: 0.1
  input_dropout: 0.1
  weight_drop: 0.1
  lr: {muon: 0.012, adamw: 0.003, sgd: 1}
nnlm: {width: 512, embedding: 128, order: 5, batch_size: 512, tokens: 100_000_000}
bert: {context: 256, batch_size: 128, tokens: 600_000_000, lr: {muon: 0.005, adamw: 0.0005, sgd: 0.1}}
elmo:
  width: 1024
  embedding: 128
  filters: [32, 32, 64, 128, 256]
  highways: 1
  context: 32
  batch_size: 256
  dropout: 0.1
  words: 65536
  tokens: 300_000_000
pairs: {layers: 4, width: 256, heads: 4, tokens: 300_000_000, lr: {muon: 0.008, adamw: 0.001, sgd: 0.3}}
seq2seq: {layers: 2, width: 512}
denoising: {bart_layers: 4, context: 256, batch_size: 128, tokens: 600_000_000}
