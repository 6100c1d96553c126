# @package _global_
# The lineage in under two minutes, on the start of the corpus
defaults: [lineage, _self_]

data: {limit: 300KB, test: none, holdout: 0.1}
tokenizer: {size: 1024}
budget: {default: {tokens: 330_000}}
trainer: {validations: 2}
