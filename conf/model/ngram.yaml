# @package _global_
# Counts of n-grams, by default with Kneser-Ney smoothing
defaults:
  - /tokenizer: bpe
  - _self_
  - /task: clm

model:
  kind: ngram
  order: 5
  smoothing: kneser_ney # or add_k, or mle
  k: 1 # what add_k adds to every count
  prune: [] # drop n-grams seen at most so often, by order; the last holds for all higher ones: [0,0,1]
