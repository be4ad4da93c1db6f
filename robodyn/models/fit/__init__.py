"""Fitting a model: `recipe` calls the other files, one for each stage."""
