"""Bayesian last layers and the latent derivative prior. Knows no robots."""
