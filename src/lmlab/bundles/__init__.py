"""A trained model on disk: model.json, tokenizer/ and weights.safetensors."""
