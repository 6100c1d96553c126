# @package _global_
# A vector for each word
task: embed
monitor: loss
