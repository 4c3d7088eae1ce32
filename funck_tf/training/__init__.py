"""Training schedules and sweeps."""
