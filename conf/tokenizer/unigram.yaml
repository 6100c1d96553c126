# Unigram pieces, lossless for any text
defaults: [_base, _self_]

kind: unigram
