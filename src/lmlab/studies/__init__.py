"""What is learned from several finished runs: how they compare, and how loss falls with scale."""
