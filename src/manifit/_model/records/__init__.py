"""The short path from a few records to their predictions, with no frame and no pool of threads.

    cells ─▶ a row of numbers and codes ─▶ features, or bins ─▶ estimate

It gives the answers of the long path, which every table takes. Whatever it is unsure of, it leaves
to the long path by raising ``NoShortPathError``, and so it needs no error messages of its own.
"""
