# @package _global_
# A vector for each word
task: embed
monitor: loss

data: {val: none, test: none} # Vectors are judged on lists of words, so no text is held out.
