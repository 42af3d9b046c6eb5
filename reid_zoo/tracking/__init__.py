"""From frames to tracklets: detecting, embedding and associating; and the live `Tracker`."""
