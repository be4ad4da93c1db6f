"""The inverse model. Other folders use `inverse`, `model` and the plain data that they hand out."""
