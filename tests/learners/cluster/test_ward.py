import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from rillet.learners.cluster.ward import ward_groups


def test_a_weight_counts_as_so_many_copies_in_scipys_ward():
    random = np.random.default_rng(0)
    points, copies = random.normal(size=(80, 3)), random.integers(1, 5, size=80)
    expected = fcluster(linkage(points.repeat(copies, axis=0), "ward"), 25, "maxclust")
    groups = ward_groups(points, copies.astype(float), 25)
    assert adjusted_rand_score(expected, groups.repeat(copies)) == 1
