# @package _global_
# A score for a pair of texts, or for one
defaults: [_labelled, _self_]

task: similarity
monitor: spearman
