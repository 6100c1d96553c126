# @package _global_
# Fine-tune, or go on pre-training, a run, a bundle, a Hugging Face model or word vectors: model.source=PATH_OR_ID
defaults: [/task/_finetuning, _self_, /task: classify]

model:
  kind: pretrained
  source: null
  scratch: false # true: take only its architecture and tokenizer, as a baseline
  dropout: auto # false: none in the backbone; true: its own; auto: its own, but none in a short run
  context: null # a sequence's length, unless there is a head.length; null: its own, up to 512 (dialogues: 1,024)
