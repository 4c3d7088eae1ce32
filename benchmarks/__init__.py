"""Run each as a module, from the top of the checkout."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
