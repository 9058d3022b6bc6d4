"""The whole product in one process, on the fake clock, through histories that are drawn from a seed.

python -m tests.simulation --histories 2000
"""
