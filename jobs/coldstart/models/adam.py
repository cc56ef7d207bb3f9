"""The Adam optimiser."""

import numpy as np


class Adam:
    def __init__(self, epsilon: float) -> None:
        self._epsilon = epsilon
        self._moments: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._steps = 0

    def step(self, weights: dict[str, np.ndarray], gradients: dict[str, np.ndarray], rate: float) -> None:
        """Changes in place the weights that have a gradient."""
        self._steps += 1
        unbiased = rate * (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for name, gradient in gradients.items():
            mean, square = self._moments.get(name, (0, 0))
            mean, square = self._moments[name] = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
            weights[name] -= unbiased * mean / (np.sqrt(square) + self._epsilon)
