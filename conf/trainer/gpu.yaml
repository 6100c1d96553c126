# One CUDA or Apple GPU
defaults: [auto, _self_]

device: gpu
