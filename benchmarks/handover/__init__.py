"""Codes for tasks not yet known: on tables, on embeddings, and at scale."""
