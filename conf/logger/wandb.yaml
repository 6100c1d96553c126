# Also Weights & Biases: settings, curves and samples. With no key it runs offline
kind: wandb
project: ${oc.env:WANDB_PROJECT,lmlab}
entity: null # null: your default
group: null # null: none, or the name of the sweep's folder
name: null # null: that of the run folder
tags: []
mode: null # online, offline or disabled; null: WANDB_MODE, else online if there is a key
