import os
from collections import Counter

import pytest

# Read by SciPy at import; without it scikit-learn skips one of its estimator checks.
os.environ["SCIPY_ARRAY_API"] = "1"

# The tests in these files and folders take long, start other programs or need a browser.
SLOW = (
    "cli/test_clusters.py",
    "cli/test_commands.py",
    "cli/test_laws.py",
    "cli/test_single_cell.py",
    "cli/test_stopping.py",
    "cli/test_streaming.py",
    "cli/test_text_commands.py",
    "cli/test_workbench.py",
    "graph/test_neighbors.py",
    "linear/test_formulas.py",
    "linear/test_rare_classes.py",
    "linear/test_sample_weights.py",
    "manifold/test_eigenmaps.py",
    "manifold/test_pca.py",
    "manifold/test_tsne",
    "model/test_no_training_rows.py",
    "model/test_records.py",
    "report/",
    "rows/test_files_larger_than_memory.py",
    "runtime/",
    "selection/test_blend.py",
    "selection/test_calibration.py",
    "selection/test_race.py",
    "selection/test_tuning.py",
    "store/test_stored_fields.py",
    "svm/test_kernel_machines.py",
    "svm/test_search.py",
    "table/test_as_saved.py",
    "table/test_dialects.py",
    "table/test_misreadings.py",
    "table/test_storage_laws.py",
    "test_dask.py",
    "test_docstrings.py",
    "test_estimators.py",
    "test_hosting.py",
    "test_package.py",
    "test_wheel.py",
    "workflow/test_aims.py",
    "workflow/test_explain.py",
    "workflow/test_export.py",
)
LOCAL = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "silence_logs": 50}
FEW_BUT_LONG = ("test_wheel.py", "test_tsne_at_scale.py", "test_cluster.py", "test_hosting.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW):
            item.add_marker("slow")
    # The longest files go first, so that no process is left to run one alone at the end.
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name not in FEW_BUT_LONG, -sizes[item.path]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test is a test that did not run, and fails."""
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def digits():
    from sklearn.datasets import load_digits

    return load_digits(return_X_y=True)


@pytest.fixture(scope="module")
def cluster():
    """A Dask cluster of two real processes."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as found:
        yield found


@pytest.fixture
def client(cluster):
    import dask
    from distributed import Client

    # A client that is closed early leaves itself in the configuration.
    with dask.config.set(scheduler=None), Client(cluster) as found:
        found.wait_for_workers(2)  # An earlier test may have killed one.
        yield found
