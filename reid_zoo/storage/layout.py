"""The names in a checkpoint's folder and address. Listing models needs them, and must not wait for torch."""

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
CARD = "README.md"
FILES = (WEIGHTS, CONFIG, CARD)
HUB_PREFIX = "hf://"
