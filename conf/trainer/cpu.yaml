# The CPU, even if there is a GPU
defaults: [auto, _self_]

device: cpu
