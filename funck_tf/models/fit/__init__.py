"""What `fit` is made of: the trainer, its feeds and its metrics. None of it knows a method."""
