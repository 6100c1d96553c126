# Muon for the blocks' matrices, AdamW for the rest
defaults: [_base, _self_]

kind: muon
embedding_scale: 3
head_scale: 0.5
vector_scale: 0.5
betas: [0.75, 0.985]
weight_decay: 0.06
warmup: 0.01
