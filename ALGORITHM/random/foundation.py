"""Uniformly random legal actions: the floor that any learner should beat."""

from ALGORITHM.common.uniform import uniform_actions
from UTIL.algorithm import Algorithm
from UTIL.settings import AlgorithmSettings, Supports
from UTIL.spaces import Array
from UTIL.view import View


class AlgorithmConfig(AlgorithmSettings):
    supports = Supports(ranks=True)


class Random(Algorithm):
    def act(self, view: View) -> Array:
        return uniform_actions(self.setup.spec.action, view)
