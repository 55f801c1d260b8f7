"""densMAP, against its published objective and radii that are measured by brute force."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

import manifit
from manifit import UMAP, InputError, map_table
from manifit._manifold.umap.curve import curve_for
from manifit._manifold.umap.density import DensityGradient, DensityTerm, stretch
from manifit._workflow.map.table_map import TableMap
from tests.oracles import R

GROUPS = np.repeat(np.arange(4), 150)


def clusters(seed=0):
    """Return four clusters whose spreads are 1, 3, 10 and 30."""
    return 200 * R(4, 8, seed=9)[GROUPS] + np.array([1, 3, 10, 30])[GROUPS, None] * R(
        600, 8, seed=seed
    )


def sizes(points):
    return points[:600].reshape(4, 150, -1).std(axis=1).mean(axis=1)


def grow(points):
    return (np.diff(sizes(points)) > 0).all() and sizes(points)[3] > 3 * sizes(points)[0]


def radii(X, new=None):
    squares = np.sort(cdist(X if new is None else new, X, "sqeuclidean"), axis=1)
    return np.log(squares[:, 1:16].mean(axis=1))


def densmap(**options):
    return UMAP(densmap=True, random_state=0, **options)


@pytest.fixture(scope="module")
def fitted():
    return densmap().fit(clusters())


def test_sizes_follow_the_spreads_which_a_plain_map_draws_alike(fitted):
    plain = UMAP(random_state=0).fit_transform(clusters())
    assert sizes(plain).max() < 1.5 * sizes(plain).min()
    assert grow(fitted.embedding_)
    assert np.corrcoef(radii(clusters()), radii(fitted.embedding_))[0, 1] > 0.88


def test_new_rows_keep_the_sizes_and_do_not_depend_on_each_other(fitted):
    placed = fitted.transform(clusters(seed=1))
    np.testing.assert_allclose(sizes(placed), sizes(fitted.embedding_), rtol=0.25)
    np.testing.assert_allclose(fitted.transform(clusters(seed=1)[7:9]), placed[7:9])
    np.testing.assert_array_equal(fitted.transform(clusters()), fitted.embedding_)


def test_real_rows_keep_their_radii_whether_fitted_or_new(digits):
    X, new = digits[0][::2], digits[0][1::2]
    model = densmap().fit(X)
    assert np.corrcoef(radii(X), radii(model.embedding_))[0, 1] > 0.85
    assert np.corrcoef(radii(X, new), radii(model.embedding_, model.transform(new)))[0, 1] > 0.7


def test_the_forces_are_the_gradient_of_the_correlation():
    n, (a, b), Y, r = 40, curve_for(0.1, 1.0), R(40, 2, seed=1), R(40, 1, seed=2)[:, 0]
    W = UMAP(6, n_epochs=0).fit(R(n, 3)).graph_
    edges = (W.toarray() / 0.002).clip(max=1)

    def correlation(Y):
        squares = cdist(Y, Y, "sqeuclidean")
        q = edges / (1 + a * squares**b)
        s = np.log((q * squares).sum(axis=1) / q.sum(axis=1))
        return np.cov(r, s, bias=True)[0, 1] / np.sqrt(r.var() * (s.var() + 0.1))

    steps = 1e-6 * np.eye(2 * n).reshape(-1, n, 2)
    expected = np.reshape([correlation(Y + h) - correlation(Y - h) for h in steps], (n, 2)) / 2e-6
    gradient = DensityGradient(W, DensityTerm(r, 2.0, 0.3, 0.1), a, b)
    factors, found = gradient.factors(np.array(Y.T, np.float32, order="C")), np.zeros((n, 2))
    for i, j, w in zip(*sparse.find(W), strict=True):
        square = np.float32(((Y[i] - Y[j]) ** 2).sum())
        found[i] += w * stretch(square, w, *factors[i] + factors[j], a, b) * (Y[i] - Y[j])
    np.testing.assert_allclose(found / 2 / W.sum(), expected, atol=0.01 * abs(expected).max())


@pytest.mark.parametrize("is_densmap", [False, True])
def test_the_radii_are_the_published_ones(is_densmap):
    X = R(100, 4)
    model = UMAP(densmap=is_densmap, output_dens=True, n_epochs=20, random_state=0)
    points, *found = model.fit_transform(X)
    for rows, own in zip((X, points), found, strict=True):
        W = UMAP(n_epochs=0).fit(rows).graph_.toarray()
        expected = np.log((W * cdist(rows, rows, "sqeuclidean")).sum(axis=1) / W.sum(axis=1))
        np.testing.assert_allclose(own, expected, atol=1e-4)
    assert model.set_params(densmap=False, output_dens=False).fit(X).rad_orig_ is None


def test_one_seed_gives_one_map_on_any_threads():
    X = R(5000, 3).astype(np.float32)  # more than one region
    one, *others = (densmap(n_epochs=10, n_jobs=n).fit_transform(X) for n in (1, 2, 3))
    assert all(np.array_equal(one, other) for other in others)


@pytest.mark.parametrize(
    ("options", "form", "y"),
    [
        ({}, lambda X: X * 1e-30, None),
        ({}, lambda X: (X * 1e20).astype(np.float32), None),
        ({}, lambda X: sparse.csr_array(np.pad(X, ((0, 0), (0, 100)))), None),
        ({"metric": "manhattan"}, np.asarray, None),
        ({"metric": "cosine"}, np.asarray, None),
        ({"metric": "precomputed"}, lambda X: kneighbors_graph(X, 15, mode="distance"), None),
        ({"n_components": 3}, np.asarray, None),
        ({"target_weight": 1.0}, np.asarray, GROUPS),
    ],
)
def test_any_units_storage_metric_and_labels_keep_the_sizes(options, form, y):
    model = densmap(n_epochs=200, **options).fit(form(clusters()), y)
    assert grow(model.embedding_)
    if options.get("metric") != "precomputed":
        assert grow(model.transform(form(clusters(seed=1))))


def test_copies_share_their_places_and_radii_and_add_no_density(fitted):
    copied = np.r_[:600, np.zeros(300, int), 450:600]
    model = densmap().fit(clusters()[copied])
    for name in ("embedding_", "rad_orig_", "rad_emb_"):
        np.testing.assert_array_equal(getattr(model, name), getattr(fitted, name)[copied])
    np.testing.assert_array_equal(*(own.transform(clusters(seed=1)) for own in (model, fitted)))


def test_a_far_row_does_not_squeeze_the_map():
    X = R(500, 10)
    points = densmap().fit_transform(np.vstack([X, np.full(10, 1e6)]))
    assert np.ptp(points, axis=0).max() < 2 * np.ptp(points[:-1], axis=0).max()
    assert np.corrcoef(radii(X), radii(points[:-1]))[0, 1] > 0.6


@pytest.mark.filterwarnings("ignore:.*(all rows are equal|was lowered)")
@pytest.mark.parametrize(
    ("X", "options"),
    [
        (np.ones((20, 3)), {}),
        (R(2, 3), {}),
        (np.eye(30), {}),
        (np.outer(2.0 ** np.arange(30), [1, 0]), {"metric": "cosine"}),
        (R(60, 30), {"set_op_mix_ratio": 0, "n_neighbors": 3}),
        (R(60, 3), {"dens_lambda": 1e6, "dens_frac": 1, "dens_var_shift": 0}),
    ],
)
def test_degenerate_rows_and_extreme_settings_give_finite_places(X, options):
    model = densmap(n_epochs=30, **options).fit(X)
    assert np.isfinite(model.transform(np.vstack([X, X + 0.5]))).all()
    assert not np.isnan([model.rad_orig_, model.rad_emb_]).any()


@pytest.mark.parametrize(
    "options", [{"densmap": "no"}, {"dens_lambda": -1}, {"dens_frac": 2}, {"dens_var_shift": -1}]
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        UMAP(**options).fit(R(30, 3))


def test_a_saved_densmap_places_rows_alike_and_keeps_its_method(fitted, tmp_path):
    manifit.save(fitted, tmp_path / "map.manifit")
    loaded = manifit.load(tmp_path / "map.manifit")
    np.testing.assert_array_equal(*(own.transform(clusters(seed=1)) for own in (loaded, fitted)))
    assert TableMap._around(loaded).method == "densmap"
    assert TableMap._around(UMAP(n_epochs=0).fit(R(30, 3))).method == "umap"


def test_a_table_is_mapped_with_its_own_title_and_caveat(tmp_path):
    mapped = map_table(clusters(), method="densmap")
    assert grow(mapped.points)
    mapped.page(tmp_path / "map.html")
    assert "drawn loosely vary more" in (tmp_path / "map.html").read_text()
