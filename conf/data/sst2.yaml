# SST-2, the sentiment of sentences from film reviews, from the hub; for task=classify
defaults: [glue, _self_]

config: sst2
