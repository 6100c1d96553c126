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
