"""Hand-crafted descriptors: from images to vectors, with no learning."""
