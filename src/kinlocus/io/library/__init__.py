"""The library of scores: its folder, its reference panel, and the files that weights come from."""
