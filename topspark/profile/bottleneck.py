"""What limits a profile's fastest run, in a few sentences."""

from topspark.profile.session import OUTSIDE_KERNELS, Profile
from topspark.profiling.load import UNRELIABLE
from topspark.report.units import duration

_NEAR_A_CEILING = 0.5


def what_limits(profile: Profile) -> str:
    times = {run.wall_per_image.median: run for run in profile.runs if run.wall_per_image}
    if not times:
        return "Nothing here was timed, so only the counts show what limits the run."
    run = times[min(times)]
    part, seconds = max(run.parts().items(), key=lambda item: item[1])
    share = seconds / sum(run.parts().values())
    line = f"{run.name} takes {duration(min(times))} an image, {share:.0%} of it in {part}"
    if run.load and not run.load.reliable:
        return f"{line}. The machine was busy or its load changed, so these times are unreliable."
    if part == OUTSIDE_KERNELS:
        return f"{line}, so launches and copies limit it, and not the kernels."
    notes = (level.note or "" for roof in run.rooflines for level in roof.levels)
    if not run.rooflines or any(note.startswith(UNRELIABLE) for note in notes):
        return f"{line}."
    # The CPU's synapses stage has a roofline of its own, after that of the whole kernel.
    level = run.rooflines[-1 if part == "synapses" else 0].nearest
    cause = "memory bandwidth limits it"
    if level.share < _NEAR_A_CEILING:
        cause = "instructions and their latency limit it, and not memory bandwidth"
    return f"{line}. Weights move at {level.share:.0%} of the {level.name} ceiling, so {cause}."
