# @package _global_
# The plain tanh network, trained as the LSTM is
defaults: [lstm, _self_]

model:
  cell: rnn
  weight_drop: 0
