# @package _global_
# What KenLM's lmplz does, on words, with one sentence a line and nothing held out: data.train=corpus.txt
defaults:
  - override /model: ngram
  - override /data: files
  - override /tokenizer: word
  - _self_

data: {unit: line, val: none, test: none}
