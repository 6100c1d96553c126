# @package _global_
# A reward model: score the chosen answer above the rejected one
defaults: [_labelled, _dialogues, _self_]

task: reward
monitor: loss
head: {length: 1024, dropout: 0}
chat: {centring: 0.001} # the weight of a penalty that keeps rewards near zero
budget:
  default: {max_epochs: 1}
