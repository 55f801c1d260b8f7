"""t-SNE, one stage to a file: affinities, start, tree, repulsion, attraction and descent.

A map is held as ``planes``: float32 arrays of shape (n, 2), so that one 64-bit load fetches two
coordinates. One or two dimensions take one plane and three take two; a spare column stays zero.
Kernels receive the planes as a tuple, whose length they know when they are compiled.
"""
