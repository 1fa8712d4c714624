"""The top rung: neurons live in registers, and the lanes of a warp work together.

docs/kernels.md explains the design.
"""
