"""Metrics, probes, limits and the audit. Importing them needs no TensorFlow."""
