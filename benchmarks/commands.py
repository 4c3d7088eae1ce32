"""`funck train adult` beside the same command with a search: python -m benchmarks.commands"""

import subprocess
import sys
import tempfile
import time

from benchmarks.common import hardware, print_table


def seconds_of(*flags: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "funck_tf", "train", "adult", "--out", folder, *flags]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    times = {
        "funck train adult": seconds_of(),
        "with --method search": seconds_of("--method=search"),
    }
    slowest = max(times.values())
    rows = (
        {"command": name, "seconds": own, "ratio": own / slowest} for name, own in times.items()
    )
    print_table(f"With the audit and the export; {hardware()}", rows, digits=2)


if __name__ == "__main__":
    main()
