# A task of GLUE, from the hub: data.config=cola, sst2, mrpc, qqp, mnli, qnli, rte or wnli; stsb with task=similarity
defaults: [hub, _self_]

name: nyu-mll/glue
revision: bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c
val: validation # for mnli, validation_matched
test: none # The labels of the test splits are hidden.
