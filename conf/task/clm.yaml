# @package _global_
# Causal language modelling: predict the next token
task: clm
monitor: loss
