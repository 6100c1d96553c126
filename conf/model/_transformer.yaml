# @package _global_
# What the Transformers share.
defaults:
  - /tokenizer: bpe
  - _self_

model:
  kind: transformer
  layers: ${size.layers}
  width: ${size.width}
  context: ${size.context}
  heads: 0 # 0: one for every 64 of the width
  kv_heads: 0 # 0: as many as heads; fewer are shared by groups of heads
  head_width: 0 # 0: width / heads
  attention_scale: 0 # 0: 1 / sqrt(head_width)
  attention: null # null: softmax; or a variant from LMLAB_PLUGINS, as NAME or {kind: NAME, KEY: VALUE}
  dropout: 0
