"""The base classes of all models, and the parts that they share."""
