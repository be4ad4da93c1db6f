"""The experiments of Watson et al. (2021). Run each from experiments/, as in `python -m paper.table1`."""
