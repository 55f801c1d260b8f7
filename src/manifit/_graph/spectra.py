"""The smallest eigenpairs of a connected graph's matrices, leaving out the constant vector.

They come from Lanczos on the inverse, through a sparse factorisation. A large Laplacian tries
LOBPCG with a multigrid preconditioner first, and is factored only if that falls short.

Stops when each residual is below ``tol`` relative to its own eigenvalue. These eigenvalues are
tiny, so against the matrix's norm any smooth vector would pass.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from manifit._core.validation import check_number
from manifit._graph.direct import SingularError, direct_solver
from manifit._graph.eigen import Eigenpairs, Operator, largest_eigenpairs, with_fixed_signs
from manifit._graph.lobpcg import smallest_eigenpairs
from manifit._graph.multigrid import approximate_inverse
from manifit._graph.multiplier import multiplier
from manifit._graph.structure import banded, normalised, restricted
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import InputError
from manifit._runtime.spelling import neighbors_option

# A shift of this share of the norm makes a singular matrix definite, and smaller eigenvalues
# count as zero: rounding leaves nothing to tell them apart by.
_SHIFT = 1e-10
_FACTORED_ROWS = 2000
_MULTIGRID_STEPS = 150  # It takes 10 to 70 when it works at all.
_MAX_NULL_VALUES = 100_000_000


class Spectrum(NamedTuple):
    """Ascending eigenvalues, and their eigenvectors as rows."""

    values: Array
    vectors: Array
    residual: float
    n_iter: int
    nullity: int = 1  # the eigenvectors of eigenvalue zero that were left out


class EigenRequest(NamedTuple):
    """How many eigenpairs are wanted, and how accurately."""

    wanted: int
    tol: float
    max_iter: int
    rng: np.random.Generator

    @classmethod
    def checked(cls, estimator: Any, rows: int, rng: np.random.Generator) -> "EigenRequest":
        """Check an estimator's parameters, and return the request that they make."""
        check_number("n_components", estimator.n_components, 1, integer=True)
        if estimator.n_components >= rows:
            raise InputError(
                f"n_components is {estimator.n_components}, but X has only {rows} rows"
            )
        check_number("tol", estimator.tol)
        check_number("max_iter", estimator.max_iter, 1, integer=True)
        return cls(estimator.n_components, estimator.tol, estimator.max_iter, rng.spawn(1)[0])

    def start(self, size: int) -> Array:
        """Return random vectors for Lanczos to start from.

        There are at least two, to find the double eigenvalues that symmetric shapes have.
        """
        return self.rng.normal(size=(max(2, min(self.wanted, 4)), size))


def laplacian_spectrum(W: Matrix, request: EigenRequest) -> Spectrum:
    """Solve ``(D - W) v = λ D v`` with ``vᵀDv = 1``, where D holds the degrees."""
    n, roots = W.shape[0], np.sqrt(W.sum(axis=1))
    L = sparse.eye_array(n, format="csr") - normalised(W, roots)
    constant, product, n_iter = roots[None] / np.linalg.norm(roots), multiplier(L), 0
    is_small = n < max(_FACTORED_ROWS, 10 * request.wanted)
    for method in ["factor"] if is_small else ["multigrid", "factor"]:
        if method == "factor":
            vectors, _, steps = _lanczos_on_inverse(_shifted_inverse(L), constant, request, 1e-3)
        else:
            _, vectors, steps = _lobpcg_with_multigrid(L, constant, request)
        images, n_iter = product(vectors), n_iter + steps
        values = np.einsum("ij,ij->i", images, vectors).clip(0)
        errors = np.linalg.norm(images - values[:, None] * vectors, axis=1)
        residual = float((errors / np.maximum(values, 100 * _SHIFT)).max())
        if residual <= request.tol:
            break
    return Spectrum(values, with_fixed_signs(vectors / roots), residual, n_iter)


def _lobpcg_with_multigrid(L: Matrix, constant: Array, request: EigenRequest) -> Eigenpairs:
    """Return LOBPCG's eigenpairs, with the constant vector's eigenvalue moved above the rest."""
    L, order = banded(L)
    constant = constant[:, order]
    product, cycle = multiplier(L), approximate_inverse(L, constant[0])
    found = smallest_eigenpairs(
        lambda block: product(block) + 3 * (block @ constant.T) * constant,
        lambda block: _project_out(cycle(block), constant),
        _project_out(request.rng.normal(size=(request.wanted + 2, L.shape[0])), constant),
        request.wanted,
        request.tol / 2,
        min(request.max_iter, _MULTIGRID_STEPS),
    )
    found.vectors[:, order] = found.vectors.copy()
    return found


def alignment_spectrum(M: Matrix, request: EigenRequest) -> Spectrum:
    """Return the lowest spectrum of a positive semi-definite ``M`` that maps constants to 0."""
    constant = np.full((1, M.shape[0]), M.shape[0] ** -0.5)
    vectors, residual, n_iter = _lanczos_on_inverse(_shifted_inverse(M), constant, request)
    return _checked_spectrum(vectors, vectors @ M, abs(M).sum(axis=1).max(), residual, n_iter)


def reconstruction_spectrum(W: Matrix, request: EigenRequest) -> Spectrum:
    """Return the lowest spectrum of ``M = (I - W)ᵀ(I - W)``, where the rows of W sum to 1.

    M is never formed: that would square both the fill and the condition number. ``I - W`` has a
    null vector for each closed class of the directed graph. With a row and a column of each
    class removed the rest is regular, and its inverse gives the pseudo-inverse of the whole.
    """
    W, order = banded(W)  # Everything that follows is quicker with neighbours close in memory.
    found = _reconstruction_spectrum(W, request)
    found.vectors[:, order] = found.vectors.copy()
    return found


def _reconstruction_spectrum(W: Matrix, request: EigenRequest) -> Spectrum:
    n = W.shape[0]
    A = (sparse.eye_array(n) - W).tocsr()
    anchors, classes = _closed_classes(W)
    if len(anchors) * n > _MAX_NULL_VALUES or len(anchors) + request.wanted > n:
        raise InputError(
            f"{len(anchors):,} groups of rows have no neighbour outside their own group, which "
            f"leaves LLE nothing to join them by; raise {neighbors_option()}"
        )
    free = np.delete(np.arange(n), anchors)
    try:
        solver = direct_solver(restricted(A, free))
    except SingularError:
        return alignment_spectrum((A.T @ A).tocsr(), request)

    def solve(block: Array, transposed: bool) -> Array:
        solution = np.zeros(block.shape)
        for row, found in zip(solution, solver(block.take(free, axis=1), transposed), strict=True):
            row[free] = found
        return solution

    indicators = sparse.eye_array(n, format="csr")[anchors].toarray()
    if len(anchors) == 1:
        right_null = np.ones((1, n))
    else:
        right_null = indicators - solve(indicators @ A.T, False)
    right_null = np.linalg.qr(right_null.T)[0].T
    all_anchors = indicators.sum(axis=0, keepdims=True)
    # Each left null vector is zero outside its own class, so one solve finds them all.
    in_class = classes == np.arange(len(anchors))[:, None]
    left_null = np.where(in_class, all_anchors - solve(all_anchors @ A, True), 0.0)
    left_null /= np.linalg.norm(left_null, axis=1, keepdims=True)
    vectors, residual, n_iter = _lanczos_on_inverse(
        lambda block: solve(_project_out(solve(block, True), left_null), False), right_null, request
    )
    sizes = abs(A)
    norm = sizes.sum(axis=0).max() * sizes.sum(axis=1).max()
    found = _checked_spectrum(vectors, (vectors @ A.T) @ A, norm, residual, n_iter)
    return found._replace(values=((found.vectors @ A.T) ** 2).sum(axis=1), nullity=len(anchors))


def _closed_classes(W: Matrix) -> tuple[Array, Array]:
    """Return a central row of each closed class, and each row's class or -1.

    A closed class is a strongly connected set of rows that no edge leaves.
    """
    count, labels = csgraph.connected_components(W, connection="strong")
    source = np.repeat(labels, np.diff(W.indptr))
    leaving = source[source != labels[W.indices]]
    closed = np.bincount(leaving, minlength=count) == 0
    classes = np.where(closed, np.cumsum(closed) - 1, -1)[labels]
    # The reduced matrix is best conditioned when the row removed is one that many lean on.
    influence, sizes = np.ones(W.shape[0]), abs(W)
    for _ in range(3):
        influence = influence @ sizes
    order = np.argsort(-influence, kind="stable")
    found, first = np.unique(classes[order], return_index=True)
    return order[first[found >= 0]], classes


def _project_out(block: Array, null: Array) -> Array:
    """Return the rows of ``block`` less their parts along the orthonormal rows of ``null``."""
    return block - (block @ null.T) @ null


def _shifted_inverse(M: Matrix) -> Operator:
    """Return an operator that solves with ``M``, shifted just enough to be definite."""
    solver = direct_solver(M + sparse.eye_array(M.shape[0]) * (_SHIFT * (M.diagonal().max() or 1)))
    return lambda block: solver(block, False)


def _lanczos_on_inverse(
    inverse: Operator, null: Array, request: EigenRequest, margin: float = 0.1
) -> tuple[Array, float, int]:
    """Return the top eigenvectors of ``inverse`` outside ``null``, their residual and the steps."""

    def apply(block: Array) -> Array:
        return _project_out(inverse(_project_out(block, null)), null)

    start, tol = _project_out(request.start(null.shape[1]), null), request.tol * margin
    values, vectors, n_iter = largest_eigenpairs(
        apply, start, request.wanted, tol, request.max_iter
    )
    images = apply(vectors) / values[:, None]
    residual = float(np.linalg.norm(images - vectors, axis=1).max())
    # The images are the better vectors: the inverse has damped what was rough in the error.
    return np.linalg.qr(images.T)[0].T, residual, n_iter


def _checked_spectrum(
    vectors: Array, images: Array, norm: float, residual: float, n_iter: int
) -> Spectrum:
    """Return the spectrum, given the inverse's eigenvectors and their images under the matrix.

    The residual is also measured against the matrix itself, which tests the factorisation.
    """
    values = np.einsum("ij,ij->i", images, vectors).clip(0)
    direct = np.linalg.norm(images - values[:, None] * vectors, axis=1).max() / (norm or 1)
    return Spectrum(values, with_fixed_signs(vectors), max(residual, float(direct)), n_iter)
