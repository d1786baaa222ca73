"""The calibration suite: false positives and power of every analysis on simulated scenarios.

To add a scenario, write a function that returns a `Dataset` and list it in `scenarios.SCENARIOS`.
To add a test, write a function from a `Trial` to a `RunResult` and list it in `analyses.ANALYSES`.
"""
