# Later entries win: this file, the groups, the model with its task, the experiment, the command line.
defaults:
  - _self_
  - size: tiny
  - optim: muon
  - trainer: auto
  - adapter: none
  - logger: local
  - data: wiki
  - model: gpt
  - experiment: null

seed: 0
run_dir: null # null: a new dated folder under runs/
resume: null # a run folder to continue
page: null # compare or scaling: what a sweep ends with, beside its ranking
batch_size: ${size.batch_size} # sequences in one optimizer step

# Setting one of the five replaces the default. Of several, the first to run out ends the run.
budget:
  steps: null
  epochs: null
  tokens: null
  seconds: null
  flops: null
  default: # the least of tokens, flops and max_epochs, but no less than min_epochs and min_steps
    tokens: ${size.tokens}
    flops: null
    min_epochs: 0
    max_epochs: 4
    min_steps: 50
