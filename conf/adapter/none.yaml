# Train all weights
kind: none
