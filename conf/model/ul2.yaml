# @package _global_
# UL2: T5 with gated units, which learns from a mixture of denoisers
defaults: [t5, _self_]

model: {activation: silu, gated: true, expansion: 2.75}
noise: {kind: mixture}
