"""Benchmarks.

Each suite is a module in this folder, and its docstring is its method. Run one with
`python -m benchmarks NAME`, and nothing else meanwhile. That rewrites its file in `results/`, this
index, [the manual's summary](../docs/benchmarks.md) and the figures in the project's README.
`make bench` installs the peers and runs every suite, which takes hours.

| option | does |
|---|---|
| `--avx2` | holds Numba, NumPy, OpenBLAS, MKL and PyTorch to AVX2, but not intelex's own loops |
| `--pages` | measures nothing, and rewrites the pages from the stored results |

manifit and its peers run one after the other, on all cores, with their kernels already compiled.
A time is the median of three runs, or one run if it takes over 20 s. In some suites, a peer also
runs only once if it takes over 5 s. Peers keep their defaults unless a method says otherwise.
A result such as 3× is the peer's time over manifit's, and *intelex* is scikit-learn-intelex.

The ratios depend on the processor and on BLAS's kernels, which each file names. ARM is not
measured. Forcing BLAS's kernels slows the peers' matrix products more than manifit's, so a run
refuses to start with `OPENBLAS_CORETYPE` or `OPENBLAS_L2_SIZE` set.

| data | what it is |
|---|---|
| F60 | Fashion-MNIST's 60,000 × 784 training images (Xiao, Rasul and Vollgraf), pixels / 255 |
| F70 | all 70,000 images, reduced to 50 principal components; like F60, it is in float32 |

Install Debian's `dataset-fashion-mnist`, or set `FASHION_MNIST` to its folder. The suite
`svm_tables` also needs Debian's `r-cran-mlbench`, or `MLBENCH` set to the folder of its data.
"""
