"""Compiling every kernel, or loading it from the disk cache, before anyone waits for it."""

from engine.analysis import warm_up as analysis
from engine.inference import changes
from engine.methods import METHODS
from engine.numerics import threads
from engine.prepare import prepare
from engine.validate.fitted_rows import with_checks


@threads.blas(threaded=False)
def warm_up() -> None:
    changes.warm_up()
    for family in dict.fromkeys(method.family for method in METHODS.values()):
        for data, fit in family.warm_up():
            analysis.warm_up(data, with_checks(fit, prepare(data, fit.options), calibrated=False))
