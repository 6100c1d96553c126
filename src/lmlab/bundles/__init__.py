"""A trained model on disk: model.json, tokenizer/ and the model's own files."""
