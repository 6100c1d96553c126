# @package _global_
# Predict each word from those before it, and apart from that from those after it
task: bilm
monitor: loss
