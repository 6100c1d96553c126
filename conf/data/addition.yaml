# Sums of a few numbers, made on the spot, with or without written steps; for task=sft
defaults: [_base, _self_]

kind: addition
terms: 4
digits: 4
steps: true
