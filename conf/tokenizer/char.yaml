# One token a character
defaults: [_base, _self_]

kind: char
