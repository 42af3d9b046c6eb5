"""The catalogue of models, their checkpoint folders and their cards."""
