"""Accuracy on tables under the defaults, beside one nearest neighbour on min-max scaled columns.

    python scripts/tables_study.py [PATH ...]

It runs scikit-learn's four small sets, and each PATH: a table with no header and its labels in
the last column, or a folder with a training and a test file of that form, such as UCI's pendigits.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from topspark import TopSparkClassifier
from topspark.data.layout import part_of

SPLITS, SEEDS = 10, 3
BUNDLED = ("iris", "wine", "breast_cancer", "digits")


def stratified_splits(x, y):
    return list(StratifiedShuffleSplit(SPLITS, test_size=0.2, random_state=0).split(x, y))


def read(path):
    files = {part_of(file.name): file for file in path.iterdir()} if path.is_dir() else {}
    paths = [files["train"], files["test"]] if files else [path]
    parts = [pd.read_csv(file, header=None, skipinitialspace=True) for file in paths]
    table = pd.concat(parts, ignore_index=True)
    x, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(str)
    own = np.split(np.arange(len(table)), [len(parts[0])])
    return x, y, [own] * SEEDS if files else stratified_splits(x, y)


def row(name, x, y, splits):
    ours, nearest, numbers = [], [], pd.get_dummies(x).to_numpy(float)
    for seed, (train, test) in enumerate(splits):
        network = TopSparkClassifier(seed=seed).fit(x.iloc[train], y[train])
        ours.append(100 * network.score(x.iloc[test], y[test]))
        neighbour = make_pipeline(MinMaxScaler(), KNeighborsClassifier(1))
        nearest.append(100 * neighbour.fit(numbers[train], y[train]).score(numbers[test], y[test]))
    figures = " | ".join(f"{np.mean(a):.1f} ± {np.std(a, ddof=1):.1f}" for a in (ours, nearest))
    print(f"| {name} | {len(x):,} x {x.shape[1]} | {figures} |", flush=True)


def main():
    warnings.simplefilter("ignore")
    print("| data | rows x columns | TopSpark | nearest neighbour |\n|---|---|---|---|")
    for name in BUNDLED:
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        row(name.replace("_", " "), pd.DataFrame(x), y, stratified_splits(x, y))
    for path in map(Path, sys.argv[1:]):
        row(path.stem, *read(path))


if __name__ == "__main__":
    main()
