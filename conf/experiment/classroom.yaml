# @package _global_
# The lineage in under two minutes, on the start of the corpus
defaults: [lineage, _self_]

data: {limit: 600KB, test: none, holdout: 0.1}
tokenizer: {size: 512}
size:
  batch_size: 4
  context: 128
  width: 64
  recurrent: {width: 128, embedding: 64, batch_size: 32}
  nnlm: {width: 128, embedding: 64, batch_size: 32}
budget: {default: {tokens: 500_000}}
trainer: {validations: 2}
