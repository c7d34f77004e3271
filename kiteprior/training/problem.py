"""The path that 0.2's manual gave for `kiteprior.learning.problem`."""

from kiteprior.learning.problem import Problem, prepare

__all__ = ["Problem", "prepare"]
