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
from typing import Any, NamedTuple

import numpy as np

from topspark.bench.options import BenchOptions
from topspark.files import resolved
from topspark.model.parameters import Parameters
from topspark.profile.workload import Workload

# What the scripts take as given, or what does not bear on them. All else must be at its default.
_STATED = (
    "neurons", "timesteps", "presentations", "scaling", "seed", "base_timesteps", "refractory",
    "v_rest", "v_reset", "v_threshold", "inhibition", "theta_plus", "theta_power", "tau_membrane",
    "tau_trace", "tau_theta", "max_rate", "depression", "potentiation", "weight_norm",
    "initial_weights", "readout",
)  # fmt: skip
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    # Or glibc hands every large tensor back to the system, and BindsNET is several times slower.
    "MALLOC_MMAP_THRESHOLD_": "1000000000",
    "MALLOC_TRIM_THRESHOLD_": "2000000000",
}
_IMAGES = 10_000
_SETUP_SECONDS = 600


class Peer(NamedTuple):
    module: str
    devices: tuple[str, ...]
    installing: str


PEERS = {
    "genn": Peer("pygenn", ("cpu",), "Install pygenn there, as docs/bench.md says."),
    "brian2": Peer("brian2", ("cpu",), "Install it with scripts/setup-peers."),
    "bindsnet": Peer("bindsnet", ("cpu", "cuda"), "Install it with scripts/setup-peers."),
}


class PeerError(RuntimeError):
    """Why a peer gave no figure."""


def python_of(peer: str, folder: Path) -> Path:
    if (own := resolved(folder) / peer / "bin" / "python").exists():
        return own
    if find_spec(PEERS[peer].module):
        return Path(sys.executable)
    raise PeerError(f"it is not in {folder / peer}. {PEERS[peer].installing}")


def require_supported(parameters: Parameters) -> None:
    values, defaults = asdict(parameters), asdict(Parameters())
    if other := [name for name in values if name not in _STATED and values[name] != defaults[name]]:
        raise PeerError(f"its script has only preset paper's {', '.join(other)}.")


def run_peer(peer: str, workload: Workload, device: str, options: BenchOptions) -> dict[str, Any]:
    """Return `version`, `settings`, `spikes_per_image`, and each window's rate under `rates`."""
    python, (parameters, weights, thetas, _) = (
        python_of(peer, options.peers_dir),
        workload.model.network(),
    )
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
        command += ["--seconds", options.seconds, "--windows", options.windows]
        try:
            done = subprocess.run(
                list(map(str, command)),
                capture_output=True,
                text=True,
                errors="replace",
                cwd=scratch,
                env=os.environ | _ENVIRONMENT,
                timeout=_SETUP_SECONDS + 2 * options.seconds * options.windows,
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
