# Train the head, and a low-rank update of each matrix, which the saved model has merged
kind: lora
rank: 16
alpha: 32 # the update is scaled by alpha / rank
