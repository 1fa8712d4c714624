"""The CUDA variants side by side: exact counts and compiled resources, beside any times."""

from collections.abc import Sequence

from topspark.profile.compiled import compile_kernels
from topspark.profile.counts import count_kernels, counts_table
from topspark.profile.session import Profile, relative_size
from topspark.progress import Progress
from topspark.report.page import Section, Table
from topspark.report.units import figure, quantity

_ARCHITECTURE = "sm_90"  # The emulator's.
_IMAGES = 8
_TEXT = (
    "Every variant gives the same bits. The counts are per image, from running the code compiled "
    "for {architecture} on an emulator, over {images} images with no early exit. Warp instructions "
    "are all the work, which limits a full card. The critical path is the longest chain of them, "
    "which limits a single network. Resources are the most that any of a variant's kernels takes."
)


def ladder_section(profile: Profile, variants: Sequence[str], progress: Progress) -> Section:
    workload = profile.workload
    images = workload.images[: max(1, int(_IMAGES / relative_size(workload)))]
    counts = count_kernels(workload.model, images, variants, [workload.mode], progress)
    neurons, inputs = workload.model.parameters.neurons, workload.model.weights.shape[1]
    compiled = compile_kernels(variants, (), [_ARCHITECTURE], neurons, inputs, progress)
    rates = {r.variant: 1 / r.wall_per_image.median for r in profile.runs if r.wall_per_image}
    rows = []
    for one in counts:
        own = [k for k in compiled if k.variant == one.variant]
        used = [k.resources for k in own if k.launch.name.startswith(workload.mode)]
        rows.append(
            [
                *(one.variant, figure(rates.get(one.variant), ",.0f")),
                *(f"{n:,.0f}" for n in (one.warp_instructions, one.critical_path, one.barriers)),
                *(f"{one.launches:.3g}", quantity(one.global_bytes, "B")),
                str(max(kernel.registers for kernel in used)),
                quantity(max(kernel.shared_bytes for kernel in used), "B"),
                quantity(max(kernel.spill_bytes for kernel in used), "B"),
            ]
        )
    header = ["variant", "images/s", "warp instructions", "critical path", "barriers", "launches"]
    header += ["global memory", "registers", "shared memory", "spills"]
    text = _TEXT.format(architecture=_ARCHITECTURE, images=len(images))
    by_stage = Table(*counts_table(counts))
    return Section(
        "The CUDA variants", [text, Table(header, rows).trimmed(), "By stage:", by_stage]
    )
