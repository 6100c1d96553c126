# Sums of two numbers, made on the spot, with or without written steps; for task=sft
defaults: [_base, _self_]

kind: addition
digits: 8
steps: true
