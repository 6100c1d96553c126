# @package _global_
# GPT-2 124M on 10 billion tokens of FineWeb-Edu, with GPT-2's tokenizer. For several GPUs add trainer=ddp
defaults:
  - override /model: gpt2
  - override /data: fineweb_edu
  - override /size: base
  - _self_

tokenizer: {source: openai-community/gpt2}
# GPT-3 Small's settings (Brown et al., 2020, table 2.1 and appendix B), but the rate falls to zero.
batch_size: 512
optim: {lr: 0.0006, warmup: 0.0375, decay: 0.9625, schedule: cosine}
budget: {default: {tokens: 10_000_000_000}}
