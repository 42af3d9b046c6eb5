"""From videos to people: reading, detection, short tracks, linking and outputs, and the same for live frames."""
