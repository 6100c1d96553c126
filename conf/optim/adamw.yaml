# AdamW for all weights
defaults: [_base, _self_]

kind: adamw
