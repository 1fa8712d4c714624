"""Grids of runs: planned, computed here or on a cluster, stored, timed and scored by Eq. 5."""
