"""Finding, grouping and naming the instances on a whole image."""
