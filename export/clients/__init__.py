"""Clients for an encoder in TF Serving. Copy this folder: it doesn't need funck-tf."""
