"""Checks and measures a GPU, and records what it finds in profiling/results/.

The most valuable steps come first, and the record is written after each, so a run that is cut
short keeps what it has. The exit status is 1 if any step did not pass.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # So that a bare checkout works, with nothing installed.

# By module, the package that holds it. Without the first group, nothing runs.
ESSENTIAL = {"numba": "numba", "numba_cuda": "numba-cuda", "cupy": "cupy-cuda13x"}
ESSENTIAL |= {name: name for name in ("click", "platformdirs", "psutil", "rich", "safetensors")}
REPORTS = {"pynvml": "nvidia-ml-py", "matplotlib": "matplotlib", "jinja2": "jinja2"}
TESTS = {name: name for name in ("pytest", "hypothesis", "torch")}

TOPSPARK = "python -m topspark"
PYTEST = "python -m pytest -q -p no:cacheprovider"
SANITIZE = "compute-sanitizer --error-exitcode 1 --log-file /dev/stderr --tool"
# The bindings look up newer driver symbols, and memcheck would count each miss as an error.
TOOLS = {"racecheck": "", "memcheck": "--report-api-errors no"}


class Step(NamedTuple):
    name: str
    command: str
    seconds: int
    needs: dict[str, str]


def stages(rehearsal: bool) -> list[list[Step]]:
    """The steps of a stage run side by side, so each timing is a stage of its own."""
    from topspark.names import VARIANTS

    checked, timed = ("emulator", "cpu") if rehearsal else ("cuda", "cuda")
    verify = f"{TOPSPARK} verify --json --backend {checked}"
    brief = "--presentations 20000 --seconds 0.5 --json"
    bench = f"{TOPSPARK} bench --windows 2 --peers none {brief} --backend"
    default = "" if rehearsal else f"--variant {VARIANTS[-1]}"
    profile = f"{TOPSPARK} profile --backend {timed} {brief} --mode"
    small = f"{verify} --preset paper --neurons 600 --presentations 2 --variant"
    checks = [
        Step("kernels", f"{TOPSPARK} kernels --json --variant {VARIANTS[-1]}", 150, {}),
        Step("full-size tests", f"{PYTEST} tests/topspark/backends -m gpu", 150, TESTS),
    ]
    for tool, more in TOOLS.items():
        sanitize = "" if rehearsal else f"{SANITIZE} {tool} {more}"
        checks += [Step(f"{tool} {v}", f"{sanitize} {small} {v}", 150, {}) for v in VARIANTS[-3:]]
    instruments = f"{PYTEST} tests/profiling tests/topspark/profile tests/topspark/bench -m gpu"
    return [
        # These also compile what the timings need.
        [Step(f"verify {v}", f"{verify} --variant {v}", 150, {}) for v in reversed(VARIANTS)],
        [Step("bench", f"{bench} {timed},cpu {default}", 60, {})],
        [Step("profile inference", f"{profile} infer", 45, REPORTS)],
        [Step("profile training", f"{profile} train", 45, REPORTS)],
        checks,
        [Step("bench N=6400", f"{bench} {timed},cpu {default} --neurons 6400", 90, {})],
        [Step("bench ladder", f"{bench} {timed}", 90, {})],
        [Step("instrument tests", instruments, 120, TESTS | REPORTS)],
        [Step("bench PyTorch", f"{bench} torch", 60, TESTS)],
    ]


def missing(needs: dict[str, str]) -> list[str]:
    return [package for module, package in needs.items() if not find_spec(module)]


def run(step: Step, seconds: float) -> dict:
    words = shlex.split(step.command)
    lacking = missing(step.needs) + words[:1] * (
        words[0] != "python" and not shutil.which(words[0])
    )
    if lacking or seconds < 1:
        return {"outcome": f"needs {', '.join(lacking)}" if lacking else "not reached"}
    words = [sys.executable if word == "python" else word for word in words]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    start, environment = time.monotonic(), os.environ | {"PYTHONPATH": path}
    with subprocess.Popen(words, cwd=ROOT, env=environment, start_new_session=True, **pipes) as job:
        try:
            out, err = job.communicate(timeout=seconds)
            outcome = "passed" if job.returncode == 0 else "failed"
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            (out, err), outcome = job.communicate(), "out of time"
    found = {"outcome": outcome, "seconds": round(time.monotonic() - start, 1)}
    if outcome == "passed" and "--json" in words:
        return found | {"result": json.loads(out)}
    # A benchmark tells each rate as it has it, so the log keeps those of one that ran out of time.
    log = (out + err).replace(str(ROOT), ".").replace(sys.prefix, "<environment>")
    return found | {"log": log[-8000:]}


def output_of(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def why_not(rehearsal: bool) -> str | None:
    if not (ROOT / "topspark" / "kernels").is_dir():
        return "topspark/kernels and topspark/profiling must be links. Copy the tree with them."
    if lacking := missing(ESSENTIAL):
        return f"Install these first: pip install {' '.join(lacking)}"
    from topspark.backends.availability import why_no_cuda, why_no_emulator

    return why_no_emulator() or (None if rehearsal else why_no_cuda())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", help="For a copy of the tree without its git history.")
    parser.add_argument("--out", type=Path, help="The record's folder.")
    parser.add_argument("--minutes", type=float, default=8, help="Stop after so many. Default: 8.")
    parser.add_argument(
        "--rehearse", action="store_true",
        help="With no card: check on the emulator and time the CPU, within --minutes alone.",
    )  # fmt: skip
    options = parser.parse_args()
    if options.rehearse and not options.out:
        parser.error("a rehearsal is no GPU's record, so give it an --out")
    if reason := why_not(options.rehearse):
        print(f"Nothing was recorded. {reason}", file=sys.stderr)
        return 2
    if lacking := missing(REPORTS | TESTS):
        print(f"Some steps will be left out. For all: pip install {' '.join(lacking)}", flush=True)

    card, driver = "rehearsal", None
    if not options.rehearse:
        cards = output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
        card, driver = cards.splitlines()[0].split(", ")
    commit = options.commit or output_of("git", "describe", "--always", "--dirty")
    steps: dict[str, dict] = {}
    date = datetime.now(UTC).date().isoformat()
    record = {"date": date, "card": card, "driver": driver, "commit": commit, "steps": steps}
    folder = options.out or ROOT / "profiling" / "results"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{re.sub(r'[^a-z0-9]+', '-', card.lower())}.json"
    deadline, writing = time.monotonic() + 60 * options.minutes, threading.Lock()

    def take(step: Step) -> None:
        left = deadline - time.monotonic()
        found = run(step, left if options.rehearse else min(left, step.seconds))
        with writing:
            steps[step.name] = {"command": step.command.strip()} | found
            path.with_suffix(".part").write_text(json.dumps(record, indent=1) + "\n")
            path.with_suffix(".part").replace(path)
            print(f"{found['outcome']:14}{found.get('seconds', 0):6.0f} s  {step.name}", flush=True)

    from topspark.backends.availability import usable_cores

    with ThreadPoolExecutor(usable_cores()) as pool:
        for stage in stages(options.rehearse):
            list(pool.map(take, stage))
    print(f"Wrote {path}.")
    return int(any(step["outcome"] != "passed" for step in steps.values()))


if __name__ == "__main__":
    sys.exit(main())
