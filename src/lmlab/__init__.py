"""Train, evaluate and run language models."""
