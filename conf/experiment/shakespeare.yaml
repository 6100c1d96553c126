# @package _global_
# Tiny Shakespeare by characters, in seconds: data.train=input.txt
defaults:
  - override /model: gpt
  - override /data: files
  - override /tokenizer: char
  - _self_

data: {holdout: 0.1, test: none}
model: {layers: 2, width: 64, context: 64, heads: 2, expansion: 2}
batch_size: 32
optim: {lr: 0.06, embedding_scale: 2, head_scale: 0.25, vector_scale: 0.2, momentum: 0.8, weight_decay: 0.02}
budget: {default: {tokens: 330_000}}
trainer: {validations: 2}
