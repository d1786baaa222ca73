"""The simulations of the PathGxG paper."""
