"""The encoders as scikit-learn estimators."""

from funck_tf.sklearn.classifier import InvariantClassifier
from funck_tf.sklearn.transformer import InvariantTransformer

__all__ = ["InvariantClassifier", "InvariantTransformer"]
