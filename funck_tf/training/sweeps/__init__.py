"""Train a grid of settings in stacks, audit each member, and keep the results."""
