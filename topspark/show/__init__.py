"""Pictures of what a model has learned and how it answers, on an axis or as one page."""
