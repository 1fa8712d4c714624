"""`topspark adapt`: a stream of images under a deadline or an energy budget."""
