"""From torch code to C. It knows no robots."""
