"""Models that commands saved, with the files that they were then given and what they answered.

``python -m tests.store.command_cases`` adds the cases that the newest format's folder lacks. A
file that a release has written is never rewritten.
"""

import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl

import manifit
from manifit._store.migrations import FORMAT
from manifit._workflow.compare.large import source
from tests.commands import run
from tests.oracles import R

EUROPEAN = "shop.csv --missing -999"
COUNTS = "cells.h5ad --use raw_counts --normalize"
# For each case: the command that saved it, and the file of new rows with any flags of `predict`.
FORMAT_1 = {
    "threshold": (f"fit {EUROPEAN} --target late --model logistic", "new_shop.csv"),
    "score_threshold": (f"fit {EUROPEAN} --target late --model linear-svm", "new_shop.csv"),
    "evidence": (f"fit {EUROPEAN} --target late --model logistic --penalty firth", "new_shop.csv"),
    "shuffled_folds": (f"fit {EUROPEAN} --target price --model lasso --degree 2", "new_shop.csv"),
    "old_rules": ("fit people.csv --target y --model ridge --type zip=category", "new_people.csv"),
    "libsvm": ("fit words.svm --model logistic", "new_words.svm"),
    "genes": (f"fit {COUNTS} --target kind --model logistic", "new.h5ad"),
    "tsne": (f"map {EUROPEAN} --perplexity 5", "new_shop.csv"),
    "reduced": ("map wide.npy --method eigenmaps", "new_wide.npy"),
}
SURE = "new_shop.csv --interval 0.8 --explain 2"
FORMAT_2 = {
    "trees": (f"fit {EUROPEAN} --target late --model trees --threshold yes=0.3", SURE),
    "blend": (f"fit {EUROPEAN} --target price --model ridge --model svm --model blend", SURE),
    "groups": (f"fit {EUROPEAN} --target price --model linear --group sold", SURE),
    "gamma": (f"fit {EUROPEAN} --target price --model gamma", SURE),
    "words": ("fit notes.csv --target y --model logistic --type note=text", "new_notes.csv"),
    "topics": ("map notes.csv --method pca --type note=text", "new_notes.csv"),
    "clusters": (f"map {EUROPEAN} --method umap --clusters", "new_shop.csv"),
}
FORMAT_3 = {
    "trees": (f"fit {EUROPEAN} --target late --model trees --threshold yes=0.3", SURE),
    "blend": (f"fit {EUROPEAN} --target price --model kernel --model trees --model blend", SURE),
    "kernel": (f"fit {EUROPEAN} --target late --model kernel", SURE),
    "calibrated": (f"fit {EUROPEAN} --target late --model linear-svm --group sold", SURE),
    "genes": (f"fit {COUNTS} --target kind --model logistic", "new.h5ad --explain 1"),
    "clusters": (f"map {EUROPEAN} --method umap --method pca --clusters", "new_shop.csv"),
    "reduced": ("map wide.npy --method pca", "new_wide.npy"),
}
BLEND = "--model ridge --model kernel --model trees --model blend"
FORMAT_4 = {
    "quantile": (f"fit {EUROPEAN} --target price --quantile 0.8 --model quantile", SURE),
    "logarithms": (f"fit {EUROPEAN} --target price --metric mape {BLEND}", SURE),
    "exposure": (f"fit {EUROPEAN} --target weight --exposure price {BLEND}", SURE),
    "costs": (f"fit {EUROPEAN} --target late --cost yes=3 --rises price --model trees", SURE),
}
VISITS, NEW_VISITS = "fit visits.csv --target y", "new_visits.csv --interval 0.8 --explain 2"
FORMAT_5 = {
    "clusters": (f"map {EUROPEAN} --method densmap --clusters --batch gift", "new_shop.csv"),
    "reduced": ("map wide.npy --method eigenmaps --clusters", "new_wide.npy"),
    "blend": (f"{VISITS} --weight hours --model ridge --model trees --model blend", NEW_VISITS),
    "clipped": (f"{VISITS} --ignore hours --model mlp", NEW_VISITS),
    "huber": (f"{VISITS} --model huber", NEW_VISITS),
    "few_groups": (f"{VISITS} --model linear --group clinic", NEW_VISITS),
    "falls": (f"{VISITS} --falls b --model trees", NEW_VISITS),
    "large": ("fit visits --target y --model ridge --model trees --model blend", NEW_VISITS),
}
CASES = {1: FORMAT_1, 2: FORMAT_2, 3: FORMAT_3, 4: FORMAT_4, 5: FORMAT_5}


def folder_of(version):
    return Path(__file__).with_name(f"format{version}") / "commands"


def new_rows_of(model_file):
    """Return the file of new rows that a stored model was asked about."""
    version = int(model_file.parts[-3].removeprefix("format"))
    return model_file.with_name(CASES[version][model_file.stem][1].split()[0])


def write_shop(path, count, seed):
    """Only the training file proves that commas mark decimals and that the day is first."""
    lines = ["price;weight;sold;town;gift;late"]
    for row, (a, b, c) in enumerate(R(count, 3, seed=seed)):
        day, digits = (1 + row % 28, 2) if seed == 0 else (1 + row % 12, 3)
        weight = "-999" if row % 7 == 3 else f"{5 + b:.{digits}f}"
        cells = f"{5 + a + b / 2:.{digits}f};{weight}".replace(".", ",")
        town, late = ("Ely", "Rye", "ely ", "")[row % 4], "yes" if a + c / 2 > 0.9 else "no"
        lines.append(f"{cells};{day:02}/{1 + row % 11:02}/202{row % 4};{town};{c > 0};{late}")
    Path(path).write_text("\n".join(lines) + "\n")


def write_people(path, count, seed):
    """With cells that release 0.1.0 read otherwise than its successors do."""
    lines = ["seen,born,region,zip,y"]
    for row, (a, b) in enumerate(R(count, 2, seed=seed)):
        seen = f"2024-{1 + row // 28:02}-{1 + row % 28:02}T0{row % 3}:00:00+09:00"
        region, code = ("EU", "NA", "AS", "", "null")[row % 5], (2134, 501, 90210)[row % 3]
        code = f"{code:05}" if seed == 0 else code
        y = a / 5 + (row % 7 > 4) + (region == "NA") + row % 3 + b * (row % 60) / 100
        lines.append(f"{seen},3/25/{40 + row * 7 % 60},{region},{code},{y:.3f}")
    Path(path).write_text("\n".join(lines) + "\n")


def write_visits(path, count, seed):
    """With a slope for a line, a step for trees, uneven noise, a time zone and one wild cell."""
    lines = ["a,b,c,seen,clinic,hours,y"]
    for row, (a, b, c, noise) in enumerate(R(count, 4, seed=seed)):
        y = 4 * a - 3 * (b > 0) + noise * (0.2 + 2 * (c > 0))
        seen = f"2024-{1 + row * 5 % 12:02}-{1 + row * 11 % 28:02}T{row % 23:02}:00:00+09:00"
        cells = f"{a:.3f},{b:.3f},{1e6 if row == 5 else c:.3f},{seen}"
        lines.append(f"{cells},c{row % 9},{1 + row % 4},{y:.3f}")
    Path(path).write_text("\n".join(lines) + "\n")


def write_notes(path, count, seed):
    words, rng = (
        ["the", "parcel", "came", "late", "early", "broken", "whole", "again", "today"],
        np.random.default_rng(seed),
    )
    notes = [" ".join(rng.choice(words, 5)) for _ in range(count)]
    Path(path).write_text("note,y\n" + "".join(f"{note},{'late' in note}\n" for note in notes))


def write_inputs(prefix, count, seed):
    import anndata

    write_shop(f"{prefix}shop.csv", count, seed)
    write_people(f"{prefix}people.csv", count, seed)
    write_visits(f"{prefix}visits.csv", 12 if seed else 1200, seed)
    pl.read_csv(f"{prefix}visits.csv").write_parquet(f"{prefix}visits/part.parquet", mkdir=True)
    write_notes(f"{prefix}notes.csv", count, seed)
    X = R(count, 4, seed=seed)
    # Only the training file has an index 0, which shows where the indices start.
    pairs = (" ".join(f"{j}:{x[j]:.3f}" for j in range(seed, 4)) for x in X)
    rows = (f"{int(x[1] > 0)} {text}\n" for x, text in zip(X, pairs, strict=True))
    Path(f"{prefix}words.svm").write_text("".join(rows))
    np.save(f"{prefix}wide.npy", R(110 if seed == 0 else 4, 104, seed=seed).astype(np.float32))
    cells = anndata.AnnData(X, layers={"raw_counts": np.exp(X + 2).round()})
    cells.var_names, cells.obs["kind"] = [*"abcd"], np.where(X[:, 0] > 0, "T", "B")
    (cells[:, ::-1].copy() if seed else cells).write_h5ad("new.h5ad" if seed else "cells.h5ad")


def write_cases(folder, cases):
    """A folder of Parquet files counts as too large to hold, so that it is fitted as such."""
    small = patch.multiple(source, _MOST_GATHERED_CELLS=0, _sample_rows=lambda columns: 250)
    with TemporaryDirectory() as scratch, chdir(scratch), small:
        write_inputs("", 80, seed=0)
        write_inputs("new_", 12, seed=1)
        for name, (line, asked) in cases.items():
            if (model := folder / f"{name}.manifit").exists():
                continue
            run(f"{line} --save {model}")
            if not (new_rows := folder / asked.split()[0]).exists():
                new_rows.write_bytes(Path(new_rows.name).read_bytes())
            model.with_suffix(".csv").write_text(run(f"predict {model} {asked}").stdout)
            model.with_suffix(".txt").write_text(run(f"show {model}").stdout)


def write_unfitted(folder):
    from sklearn.pipeline import make_pipeline

    from tests.test_estimators import CLASSES

    manifit.save(make_pipeline(*(kind() for kind in CLASSES)), folder / "unfitted.manifit")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        if not (newest := folder_of(FORMAT)).exists():
            newest.mkdir(parents=True)
            manifit.save(manifit.neighbor_graph(R(30, 3), 4), newest / "graph.manifit")
            write_unfitted(newest)
        write_cases(newest, CASES[FORMAT])
