# @package _global_
# Masked language modelling: restore hidden tokens
task: mlm
monitor: loss

masking:
  share: 0.15
  whole_word: false # true: hide all pieces of a word together; Chinese is cut into words by jieba
  next_sentence: false # true: also learn whether a second text follows the first
