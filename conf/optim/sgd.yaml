# Gradient descent with momentum
defaults: [_base, _self_]

kind: sgd
weight_decay: 0
