"""Linear machines, which keep the weights themselves and so need no kernel matrix."""
