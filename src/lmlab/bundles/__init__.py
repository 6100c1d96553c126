"""A trained model on disk: model.json, tokenizer/, the model's own files and their checksums."""
