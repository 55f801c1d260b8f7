"""Many minibatch steps in one kernel call, on all threads.

A step has two phases. Blocks of its rows each go forward and back through every layer; then slabs
of the weights each form their gradient and move, while that is still in the first-level cache.
"""
