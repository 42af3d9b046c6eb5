"""A lasting store of tracklets and people: adding, searching, correcting, forgetting and watching."""
