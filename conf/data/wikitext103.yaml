# WikiText-103, raw, from the hub
defaults: [wikitext2, _self_]

config: wikitext-103-raw-v1
