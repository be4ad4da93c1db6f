"""robodyn models in other libraries. Each module needs its library installed."""
