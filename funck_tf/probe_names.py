"""The probes and protocols by name, known without importing scikit-learn."""

from typing import Literal, get_args

Probe = Literal["linear", "forest", "boosted", "mlp"]
Protocol = Literal["quick", "paper"]
PROBES: tuple[Probe, ...] = get_args(Probe)
