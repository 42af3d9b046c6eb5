"""The Lightning base classes, and the losses, optimiser and callbacks that methods share."""
