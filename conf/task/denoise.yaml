# @package _global_
# Restore corrupted text, with an encoder and a decoder
task: denoise
monitor: loss

noise:
  share: null # of the tokens that are hidden; null: 0.15, and for BART 0.3
  span: null # the mean length of what is hidden in one place; null: 3
