"""Runs the scripts of profiling/peers on a trained network, each in its own environment."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from topspark.bench.rates import Windows
from topspark.model.parameters import Parameters
from topspark.profile.workload import Workload

# The part of the model that the scripts state.
_SUPPORTED = {
    "rule": "stdp1",
    "spacing": "random",
    "weight_metric": "l1",
    "input_norm": 0,
    "potentiation_halving": 0,
}
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    # Or glibc hands every large tensor back to the system, and BindsNET is several times slower.
    "MALLOC_MMAP_THRESHOLD_": "1000000000",
    "MALLOC_TRIM_THRESHOLD_": "2000000000",
}
_IMAGES = 10_000
_SETUP_SECONDS = 600


class PeerError(RuntimeError):
    """Why a peer gave no figure."""


def python_of(peer: str, folder: Path) -> Path:
    if (own := folder.absolute() / peer / "bin" / "python").exists():
        return own
    if find_spec(peer):
        return Path(sys.executable)
    raise PeerError(f"it is not in {folder}. Install it with scripts/setup-peers.")


def require_supported(parameters: Parameters) -> None:
    if other := [name for name, value in _SUPPORTED.items() if getattr(parameters, name) != value]:
        raise PeerError(f"its script has only preset paper's {', '.join(other)}.")


def run_peer(
    peer: str, folder: Path, workload: Workload, device: str, windows: Windows
) -> dict[str, Any]:
    """Return `version`, `settings`, `spikes_per_image`, and each window's rate under `rates`."""
    python, (parameters, weights, thetas) = python_of(peer, folder), workload.model.network()
    require_supported(parameters)
    script = resources.files("topspark.profiling.peers") / f"{peer}_bench.py"
    with tempfile.TemporaryDirectory() as scratch:
        case = Path(scratch, "case.npz")
        np.savez(
            case,
            weights=weights,
            thetas=thetas,
            images=workload.images[:_IMAGES],
            parameters=json.dumps(asdict(parameters)),
        )
        command = [python, script, case, "--mode", workload.mode, "--device", device]
        command += ["--seconds", windows.seconds, "--windows", windows.number]
        try:
            done = subprocess.run(
                list(map(str, command)),
                capture_output=True,
                text=True,
                errors="replace",
                cwd=scratch,
                env=os.environ | _ENVIRONMENT,
                timeout=_SETUP_SECONDS + 2 * windows.seconds * windows.number,
            )
        except subprocess.TimeoutExpired as error:
            raise PeerError(f"it had not ended after {error.timeout:.0f} s.") from None
        except OSError as error:
            raise PeerError(f"it did not start ({error}).") from None
    try:
        done.check_returncode()
        return json.loads(done.stdout.splitlines()[-1])
    except (subprocess.CalledProcessError, IndexError, ValueError):
        last = done.stderr.strip().splitlines()[-1:] or [f"exit status {done.returncode}"]
        raise PeerError(f"it failed ({last[0]}).") from None
