# @package _global_
# Five generations on one corpus, each at its defaults, and a page that compares them
page: compare

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ngram,nnlm,rnn,lstm,gpt
