"""The probes and protocols by name, known without importing scikit-learn."""

from typing import Literal

Probe = Literal["linear", "forest", "boosted", "mlp"]
Protocol = Literal["quick", "paper"]
