# @package _global_
# Long short-term memory, with truncated backpropagation
defaults: [_streaming, _self_, /task: clm]

model:
  kind: recurrent
  cell: lstm
  layers: ${size.recurrent.layers}
  width: ${size.recurrent.width}
  embedding: ${size.recurrent.embedding}
  dropout: ${size.recurrent.dropout} # on each layer's output, with one mask for all positions
  input_dropout: ${size.recurrent.input_dropout} # the same on the embeddings
  weight_drop: ${size.recurrent.weight_drop} # on the recurrent weights

batch_size: ${size.recurrent.batch_size}
budget:
  default:
    tokens: ${size.recurrent.tokens}
    max_epochs: ${size.recurrent.max_epochs}
