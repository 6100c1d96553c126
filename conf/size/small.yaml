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
