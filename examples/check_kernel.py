"""Check a CUDA kernel's bits against the CPU's, and count its work, with no GPU.

Both run the compiled code on the emulator, which needs the `cuda` extra.
"""

import topspark
from topspark.profile.counts import count_kernels
from topspark.verification import case_from, verify

VARIANT = "persistent"

data = topspark.load_dataset("mnist-sample")
parameters = topspark.preset_parameters(data, "paper", neurons=40, timesteps=10)

case = case_from(data, [parameters], images=2)
for check in verify({"paper": case}, [topspark.Compute("emulator", VARIANT)]):
    print(f"{check.variant}: {check.spikes} spikes, {len(check.differences)} differences")

model = topspark.Model.untrained(data, parameters)
for counts in count_kernels(model, data.train.images[:2], [VARIANT]):
    print(f"{counts.job}: {counts.warp_instructions:,.0f} warp instructions for each image")
    for stage, own in counts.stages.items():
        print(f"  {stage:14}{own['warp_instructions']:10,.0f}")
