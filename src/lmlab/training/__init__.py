"""The training loop: Lightning module, optimizers, budget and callbacks."""
