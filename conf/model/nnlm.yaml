# @package _global_
# Bengio's feed-forward network over the last few tokens
defaults: [_streaming, _self_, /task: clm]

model:
  kind: nnlm
  order: ${size.nnlm.order} # it reads order - 1 tokens, as an n-gram model does
  width: ${size.nnlm.width}
  embedding: ${size.nnlm.embedding}
  combine: concat # or sum
  direct: false # true: the embeddings also feed the head directly
  dropout: 0

optim: {embedding_scale: 2, head_scale: 0.08}
batch_size: ${size.nnlm.batch_size}
budget:
  default:
    tokens: ${size.nnlm.tokens}
