"""The encoders as scikit-learn estimators. They need scikit-learn 1.6 or later."""

from funck_tf.sklearn.classifier import InvariantClassifier
from funck_tf.sklearn.transformer import InvariantTransformer

__all__ = ["InvariantClassifier", "InvariantTransformer"]
