"""Runs everything that needs a GPU, in under 8 minutes, and records it in profiling/results/.

Usage: python scripts/gpu_check.py [--commit HASH] [--out FOLDER]

Checks run side by side, as they mostly compile. Timings then have the card to themselves. A step
that fails or runs out of time is recorded as such, and the exit status is 1.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # So that a bare checkout works, with nothing installed.

TOPSPARK = f"{sys.executable} -m topspark"
PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
SMALL = "verify --preset paper --neurons 600 --presentations 2 --json --variant"
SANITIZE = "compute-sanitizer --error-exitcode 1 --log-file /dev/stderr --tool"
QUICK = "--presentations 20000 --json"

CHECK_SECONDS = 200
CHECKS = {
    "kernel tests": f"{PYTEST} tests/topspark/backends/test_cuda.py -m 'not gpu'",
    "full-size tests": f"{PYTEST} tests/topspark/backends -m gpu",
    "verify": f"{TOPSPARK} verify --json",
    "kernels": f"{TOPSPARK} kernels --json",
    **{
        f"{tool} {variant}": f"{SANITIZE} {tool} {TOPSPARK} {SMALL} {variant}"
        for tool in ("racecheck", "memcheck")
        for variant in ("unfused", "fused", "persistent")
    },
}
# Each with its own limit in seconds. The most wanted figures come first.
BENCH = f"{TOPSPARK} bench --windows 2 {QUICK}"
TIMINGS = {
    "bench": (f"{BENCH} --backend cuda,torch,cpu --peers none", 110),
    "instrument tests": (f"{PYTEST} tests -m gpu --ignore tests/topspark/backends", 50),
    "profile": (f"{TOPSPARK} profile --ladder --backend cuda --seconds 0.5 {QUICK}", 45),
    "bench rivals": (f"{BENCH} --backend torch-compiled --peers bindsnet", 65),
}


def run(command: str, limit: float) -> dict:
    start = time.monotonic()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen(command, shell=True, start_new_session=True, **options) as process:
        try:
            out, err = process.communicate(timeout=limit)
            outcome = "passed" if process.returncode == 0 else "failed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            (out, err), outcome = process.communicate(), "out of time"
    shown = command.replace(sys.executable, "python")
    step = {"command": shown, "outcome": outcome, "seconds": round(time.monotonic() - start, 1)}
    print(f"{outcome:12}{step['seconds']:6.0f} s  {shown}", flush=True)
    if outcome == "passed" and "--json" in command:
        return step | {"result": json.loads(out)}
    log = (out + err).replace(str(ROOT), ".").replace(sys.prefix, "<environment>")
    return step | {"log": log[-4000:]}


def output_of(*command: str) -> str:
    return subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.strip()


def main() -> int:
    from topspark.backends.availability import simulating, why_no_cuda

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", help="For a copy of the tree without its git history.")
    parser.add_argument("--out", type=Path, default=ROOT / "profiling" / "results")
    options = parser.parse_args()
    if (
        reason := "The simulator is on: unset NUMBA_ENABLE_CUDASIM."
        if simulating()
        else why_no_cuda()
    ):
        print(f"Nothing was recorded. {reason}", file=sys.stderr)
        return 2

    commit = options.commit or output_of("git", "describe", "--always", "--dirty")
    cards = output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    card, driver = cards.splitlines()[0].split(", ")
    with ThreadPoolExecutor(len(CHECKS)) as pool:
        outcomes = pool.map(lambda command: run(command, CHECK_SECONDS), CHECKS.values())
        steps = dict(zip(CHECKS, outcomes, strict=True))
    steps |= {name: run(*timing) for name, timing in TIMINGS.items()}

    date = datetime.now(UTC).date().isoformat()
    record = {"date": date, "card": card, "driver": driver, "commit": commit, "steps": steps}
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / f"{re.sub(r'[^a-z0-9]+', '-', card.lower())}.json"
    path.write_text(json.dumps(record, indent=1) + "\n")
    print(f"Wrote {path}.")
    return int(any(step["outcome"] != "passed" for step in steps.values()))


if __name__ == "__main__":
    sys.exit(main())
