"""The Codebook: heads that are trained, and prices that are solved for."""
