"""The largest tables that a schema takes."""

MAX_COLUMNS = 2_000  # a block counts as one
MAX_INPUTS = 200_000  # numbers and one-hot slots, over all features
MAX_CATEGORIES = 1_000  # a feature's rarer categories share one slot
MAX_CLASSES = 1_000
MAX_GROUPS = 256
