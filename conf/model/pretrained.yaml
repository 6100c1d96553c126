# @package _global_
# Fine-tune a run, a bundle, a Hugging Face model or word vectors: model.source=PATH_OR_ID
defaults: [_self_, /task: classify]

model:
  kind: pretrained
  source: null
  scratch: false # true: take only its architecture and tokenizer, as a baseline
