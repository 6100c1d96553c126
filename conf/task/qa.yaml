# @package _global_
# The span of a context that answers a question
defaults: [_labelled, _self_]

task: qa
monitor: f1
batch_size: 12
head: {length: 384}
budget: {default: {flops: 1.9e14}}
