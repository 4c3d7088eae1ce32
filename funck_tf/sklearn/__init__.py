"""The encoders as scikit-learn estimators."""

import sklearn

if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 6):
    raise ImportError(
        f"funck_tf.sklearn needs scikit-learn 1.6 or later, and {sklearn.__version__} is "
        "installed. Upgrade it: pip install 'scikit-learn>=1.6'"
    )

from funck_tf.sklearn.classifier import InvariantClassifier
from funck_tf.sklearn.regressor import InvariantRegressor
from funck_tf.sklearn.transformer import InvariantTransformer

__all__ = ["InvariantClassifier", "InvariantRegressor", "InvariantTransformer"]
