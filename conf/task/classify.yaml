# @package _global_
# One class, or any number of them, for a text or a pair
defaults: [_labelled, _self_]

task: classify
monitor: f1
budget: {default: {flops: 1.9e14}}
