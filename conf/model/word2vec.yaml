# @package _global_
# Word vectors by skip-gram or CBOW, with negative sampling
defaults:
  - /tokenizer: segmented
  - _self_
  - /task: embed

model:
  kind: word2vec
  method: skipgram # or cbow
  width: ${size.word2vec.width}
  window: 5 # the most words on each side of the centre
  negatives: 5 # noise words in each prediction
  sample: auto # words above this share of the corpus are thinned out; 0: none; auto: 1e-4, or 1 / words if that is more
  noise_power: 0.75 # noise words are drawn in proportion to count ** noise_power
  min_count: 5 # rarer words get no vector

optim:
  lr: 0.05

budget:
  default:
    tokens: 3e9
    max_epochs: 15
