"""How a network runs: devices, precision and batches."""
