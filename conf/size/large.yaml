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
