"""The simulations of the LIMEpi paper."""
