# The keys that every optimizer has.
lr: ${size.lr.${optim.kind}}
# Each group's rate, as a multiple of lr. The blocks' matrices take lr itself.
embedding_scale: 1
head_scale: 1 # also of embeddings that are tied to the head
vector_scale: 1 # gains and biases
momentum: 0.9 # Muon and SGD
betas: [0.9, 0.95] # AdamW, also where Muon leaves a group to it
weight_decay: 0.1 # on all but gains and biases
table_decay: 1 # that of embeddings and head, as a multiple of it
clip: 1.0 # the greatest gradient norm; null: no limit
warmup: 0.05 # the share of the budget over which the rate rises
decay: 0.7 # and, at its end, falls to zero
schedule: linear # the shape of that fall: linear or cosine; constant: no fall
average: 0 # the last share of the budget, over whose steps the weights are averaged
