import os

import pytest

# Read by SciPy at import; without it scikit-learn skips one of its estimator checks.
os.environ["SCIPY_ARRAY_API"] = "1"

# The tests in these files and folders take long, start other programs or need a browser.
SLOW = (
    "cli/test_commands.py",
    "cli/test_single_cell.py",
    "cli/test_text_commands.py",
    "graph/test_neighbors.py",
    "linear/test_logistic_regression.py",
    "linear/test_rare_classes.py",
    "manifold/test_pca.py",
    "manifold/test_tsne",
    "report/",
    "rows/test_files_larger_than_memory.py",
    "runtime/",
    "test_dask.py",
    "test_estimators.py",
    "test_hosting.py",
    "test_package.py",
    "test_wheel.py",
    "trees/test_boosted_trees.py",
    "workflow/test_explain.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW):
            item.add_marker("slow")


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
