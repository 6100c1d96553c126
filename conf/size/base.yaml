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
