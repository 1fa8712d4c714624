"""`topspark bench`: images a second on every back end, beside other simulators."""
