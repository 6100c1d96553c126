# @package _global_
# Direct preference optimisation: prefer the chosen answer to the rejected one
defaults: [_dialogues, _self_]

task: dpo
monitor: accuracy # The loss scales with beta, and so can't choose one.
chat: {beta: 0.1} # The higher, the closer it stays to its source.
budget:
  default: {max_epochs: 1}
