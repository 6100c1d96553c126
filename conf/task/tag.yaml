# @package _global_
# A tag for each word: entities, or parts of speech
defaults: [_labelled, _self_]

task: tag
monitor: f1
batch_size: 16
budget: {default: {flops: 1.64e14}} # Most words are no entity, so a pass teaches less.
