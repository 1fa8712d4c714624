"""Stand-alone scripts that time a trained network of ours in other simulators."""
