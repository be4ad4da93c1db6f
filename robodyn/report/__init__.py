"""Results for people and for other programs: pages, plots and tables."""
