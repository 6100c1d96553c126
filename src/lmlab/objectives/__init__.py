"""What a backbone is trained to do: head and loss."""
