# @package _global_
# ELMo: an LSTM language model for each direction, on words read by their spelling
defaults:
  - _streaming
  - _self_
  - /task: bilm
  - override /tokenizer: cased

model:
  kind: elmo
  layers: 2
  width: ${size.elmo.width} # the cells of an LSTM
  embedding: ${size.elmo.embedding} # its projection, and a word's vector
  context: ${size.elmo.context}
  characters: 16 # the size of a byte's vector
  filters: ${size.elmo.filters} # how many of each width, from one byte on
  highways: ${size.elmo.highways}
  dropout: ${size.elmo.dropout} # on each LSTM's input

tokenizer:
  most_words: ${size.elmo.words} # that can be predicted, unless tokenizer.size is given. Any word can be read.

batch_size: ${size.elmo.batch_size}
budget:
  default:
    tokens: ${size.elmo.tokens}
