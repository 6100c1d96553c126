# @package _global_
# From one text to another: translations, summaries, any pairs
task: translate
monitor: chrf
batch_size: auto # by pairs.batch_tokens; a number counts pairs

pairs:
  batch_tokens: auto # of sources and targets; auto: what leaves an epoch 300 steps, from 512 to 8,192
  smoothing: 0.1 # the share of each target that is spread over the vocabulary
  prefix: null # goes before every source, in training and in use; null: the model's own

data: {holdout_bytes: 150000}
