"""The search on the table race's task, with made-up vectors in place of an embedding model's."""

from statistics import fmean

import numpy as np

from benchmarks.table_race.searches import play_farm
from benchmarks.table_race.table import Table
from benchmarks.table_race.task import Setup


def table(classes=12, rows=3000, size=32):
    dice = np.random.default_rng(0)
    centres, labels = dice.normal(size=(classes, size)), np.arange(rows) % classes

    def near(points, spread):
        vectors = points + dice.normal(0, spread, points.shape)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return Table(near(centres[labels], 1.2), labels, near(centres, 1.6))


def test_many_small_gains_on_a_table_land_together_within_the_cap():
    results = [play_farm(table(), Setup(), 8, seed) for seed in range(5)]
    assert all(4 < result.usd <= 8 and result.gain >= 0 for result in results)
    assert fmean(result.gain for result in results) > 10
    assert fmean(result.kept for result in results) > 5
