"""What a time-variant model keeps of its rows, so that it can be tested, given bands and updated without them."""

from dataclasses import dataclass

from engine.data.series import Array


@dataclass(frozen=True, kw_only=True)
class FittedSums:
    """Σ v vᵀ over each matrix's transitions, for v = (z, 1, y) in the units of the fit.

    z is what [A | B] acts on, and y is the next step, less any own `memory`.
    """

    moments: Array  # (K, m + 1 + n, m + 1 + n); where cells are missing, as expected under the model
    units: Array  # (n, m) what brings [A | B] from those units to the model's
    observed: Array  # (n,) transitions that end in an observed cell
    parameters: Array  # (n,) in each variable's equation
    penalised: bool
    noise_is_given: bool = False

    @property
    def width(self) -> int:
        return self.units.shape[1]

    @property
    def rows(self) -> float:
        return float(self.moments[:, self.width, self.width].sum())
