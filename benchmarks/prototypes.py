"""Fairlearn's prototype learner, which is Zemel et al.'s LFR."""

from collections.abc import Callable

import numpy as np
from fairlearn.preprocessing import PrototypeRepresentationLearner
from sklearn.decomposition import PCA

# It takes gradients by finite differences, within a fixed number of evaluations.
# On 100 columns that allows about ten steps, so it gets principal components and fewer rows.
COMPONENTS, PROTOTYPES, ROWS = 12, 8, 2_000


def prototype_learner(
    x: np.ndarray, y: np.ndarray, s: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit it, and return its map from features to a representation."""
    rows = np.random.RandomState(0).choice(len(x), ROWS, replace=False)
    pca = PCA(min(COMPONENTS, x.shape[1]), random_state=0).fit(x)
    learner = PrototypeRepresentationLearner(PROTOTYPES, reconstruct_weight=0.01, random_state=0)
    learner.fit(pca.transform(x[rows]).astype(float), y[rows], sensitive_features=s[rows])
    return lambda features: np.asarray(learner.transform(pca.transform(features)))
