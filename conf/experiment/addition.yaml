# @package _global_
# Chain of thought: a small GPT learns long sums with written steps. Compare with -m data.steps=true,false
defaults:
  - override /model: gpt
  - override /data: addition
  - override /task: sft
  - override /tokenizer: char
  - override /optim: muon
  - _self_

model: {context: 128, heads: 4, init: scaled}
chat: {template: plain}
batch_size: auto
optim: {lr: 0.02, embedding_scale: 3, head_scale: 0.5, vector_scale: 0.5, warmup: 0.02, decay: 0.5}
data: {holdout_bytes: 1}
trainer: {patience: null, validations: 4, val_tokens: 16384}
budget: {default: {tokens: 2_000_000, flops: null, min_epochs: 0}}
