# Words in their own case, with punctuation and clitics split off and Chinese cut into words
defaults: [_base, _self_]

kind: cased
