# Train only the head
kind: frozen
