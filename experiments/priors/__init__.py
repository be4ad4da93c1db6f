"""Other priors over functions, behind the interface of the last-layer regressors."""
