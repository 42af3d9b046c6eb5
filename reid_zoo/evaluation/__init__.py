"""From embeddings to scores: ranking, re-ranking, protocols and the torchmetrics wrapper."""
