"""What is written to disk and to the Hub. It handles tensors and plain data, never models."""
