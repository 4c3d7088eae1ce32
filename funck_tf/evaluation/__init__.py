"""Metrics, probes, the certificate and the audit report. Importing them needs no TensorFlow."""

from funck_tf.certificate import Certificate, certify
from funck_tf.evaluation.auditing import audit
from funck_tf.evaluation.report import Report

__all__ = ["Certificate", "Report", "audit", "certify"]
