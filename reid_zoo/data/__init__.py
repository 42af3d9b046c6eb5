"""From files to batches: samples, image reading, the cache, sampling, augmentation and DataModules."""
