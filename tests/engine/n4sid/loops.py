"""Plants of one input and one output as they are really logged: in loops, with drift, with dead time."""

from typing import NamedTuple

import numpy as np
from scipy import signal


class Transfer(NamedTuple):
    """In powers of q⁻¹."""

    numerator: np.ndarray
    denominator: np.ndarray
    delay: int = 0

    @property
    def delayed(self):
        return np.r_[np.zeros(self.delay), self.numerator]

    def at(self, frequencies):
        return signal.freqz(self.delayed, self.denominator, frequencies, fs=1)[1]

    def run(self, u):
        return signal.lfilter(self.delayed, self.denominator, u)


def sampled(numerator, denominator):
    top, bottom, _ = signal.cont2discrete((numerator, denominator), 1)
    return Transfer(top[0], bottom)


def pi(proportional, integral):
    return Transfer([proportional + integral, -proportional], [1, -1])


FIRST_ORDER = Transfer([0, 0.1], [1, -0.9])
SLOW = sampled([1], [50, 15, 1])
RESONANT = sampled([0.01], [1, 0.02, 0.01])
LOOPS = {
    "stable": (FIRST_ORDER, pi(2.0, 0.3)),
    "second order": (SLOW, pi(1.5, 0.1)),
    "delayed": (FIRST_ORDER._replace(delay=3), pi(1.0, 0.12)),
    "integrating": (Transfer([0, 0.03, 0.02], np.poly([1, 0.5])), pi(1.5, 0.05)),
    "unstable": (Transfer([0, 0.1], [1, -1.05]), pi(3.0, 0.2)),
}
OPEN = {
    "steps": (SLOW, {}),
    "steps and coloured noise": (FIRST_ORDER, {"colour": 0.9}),
    "steps on a clock": (SLOW, {"clocked": True}),
    "drift": (SLOW, {"walk": 0.02}),
    "dead time": (SLOW._replace(delay=60), {}),
    "resonance and white input": (RESONANT, {"hold": 1}),
}


def steps(rng, rows, hold, clocked=False):
    """Random levels, each of which lasts `hold` steps on average."""
    changes = np.arange(rows) % hold == 0 if clocked else rng.random(rows) < 1 / hold
    return rng.choice([-1.0, 1.0], rows + 1)[np.cumsum(changes)]


def disturbance(rng, rows, size, colour):
    return size * np.sqrt(1 - colour**2) * signal.lfilter([1], [1, -colour], rng.normal(size=rows))


def open_loop(rng, plant, rows=2000, hold=20, noise=0.05, colour=0.0, walk=0.0, clocked=False):
    """y and u, from some way into the run."""
    total = rows + 300
    u = steps(rng, total, hold, clocked)
    y = plant.run(u) + disturbance(rng, total, noise, colour) + walk * rng.normal(size=total).cumsum()
    return y[-rows:, None], u[-rows:, None]


def closed_loop(rng, plant, controller, rows=2000, set_point=1.0, noise=0.1, colour=0.8):
    """The controller sees each output, with its disturbance, and answers within the step."""
    total = rows + 300
    gap = set_point * steps(rng, total, 50) - (v := disturbance(rng, total, noise, colour))
    forward = np.convolve(plant.delayed, controller.numerator)
    closed = np.polynomial.polynomial.polyadd(np.convolve(plant.denominator, controller.denominator), forward)
    u = signal.lfilter(np.convolve(controller.numerator, plant.denominator), closed, gap)
    return (signal.lfilter(forward, closed, gap) + v)[-rows:, None], u[-rows:, None]


def response_of(model, frequencies):
    """(frequencies, p, m), straight from the matrices."""
    turns = np.exp(2j * np.pi * np.asarray(frequencies))[:, None, None]
    return model.C @ np.linalg.solve(turns * np.eye(len(model.A)) - model.A, model.B + 0 * turns) + model.D


def response_error(model, plant):
    """The relative distance between the frequency responses, from 0.002 to 0.3 cycles a step."""
    frequencies = np.geomspace(0.002, 0.3, 30)
    truth = plant.at(frequencies)
    return np.linalg.norm(response_of(model, frequencies).ravel() - truth) / np.linalg.norm(truth)
