# Words in lower case, with punctuation split off and Chinese cut into words
defaults: [_base, _self_]

kind: segmented
