# Several devices, each with a slice of the weights and of the optimizer's state
defaults: [auto, _self_]

devices: auto
strategy: fsdp
