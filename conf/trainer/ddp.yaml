# Several devices, each with the whole model
defaults: [auto, _self_]

devices: auto
