# A GPU if there is one, else the CPU
device: auto # cpu, gpu, cuda:N or mps
devices: 1 # on each machine; auto: as many as the launcher started, or else all GPUs, or two processes on a CPU
nodes: auto # machines; auto: as many as the launcher uses, or else one
strategy: ddp # or fsdp, for several devices
precision: auto # float32, bfloat16, float16 or int16
attention: auto # fused or blocked
compile: auto # true or false
threads: auto
micro_batch: auto # sequences in one forward pass; a larger batch is accumulated
activation_checkpointing: false # true: a Transformer's blocks run again in the backward pass, to save memory
validations: ${size.validations} # how many times to validate, evenly over the budget
val_tokens: ${size.val_tokens} # and on how many tokens; the final figures use all
patience: null # stop after so many validations in a row that fall short of the best; null: never
checkpoint_seconds: 600 # of training
