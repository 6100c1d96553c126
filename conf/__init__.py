"""The Hydra configuration tree, shipped as `lmlab.conf`."""
