# Words as written, split on whitespace; one sentence a line
defaults: [_base, _self_]

kind: word
