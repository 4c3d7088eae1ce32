"""Metrics, probes, the certificate and the audit report. Importing them needs no TensorFlow."""
