# @package _global_
# Gated recurrent units, trained as the LSTM is
defaults: [lstm, _self_]

model:
  cell: gru
