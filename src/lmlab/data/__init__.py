"""Files to records to tokens to batches."""
