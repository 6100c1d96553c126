# Sums of a few numbers, made on the spot, with or without written steps; for task=sft and ppo
defaults: [_base, _self_]

kind: addition
terms: 4 # numbers in a sum
digits: 4 # of each
steps: true
