# @package _global_
# What the tasks on labelled data share. These settings win over the model's, which are for pre-training.
defaults: [_finetuning, _self_]

head:
  length: 512 # the most tokens in a sequence, if the model can read so many
  pooling: null # the state that stands for a text (first, last or mean) or a word (first or last); null: by the model
  reader: null # the width of a two-way LSTM between backbone and output; 0: none; null: only on word vectors and ELMo
  dropout: 0.1
  crop: true # qa trains on a random stretch around each answer, drawn anew each time

data: {holdout: 0.1, holdout_bytes: 200000}
