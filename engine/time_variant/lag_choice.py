"""Choosing `lags`, `memory` and `input_lags`, by quick fits of one matrix for all steps.

A variable's own lags are judged by BIC, beside the couplings that stand out, so that no coupling passes for
memory. Further lags of the couplings or of the inputs must then earn their place on held-out rows.
"""

import numpy as np

from engine.data.lags import Lags
from engine.data.series import Array, Data
from engine.prepare import Prepared
from engine.prepare.prepared import series_count
from engine.time_variant.design import SHORT, own_lags
from engine.time_variant.options import TimeVariantOptions
from engine.time_variant.pooled import Table
from engine.time_variant.tuning import TIE

_COUPLED, _INPUTS, _CYCLES = 12, 12, 7
# The columns of A that further lags may bring it to: for one record, and where each step may have a matrix.
_WIDTH, _PANEL_WIDTH = 160, 64
_ROWS_FOR_A_LAG, _PARTS = 10, 3
# A season times an AR(2), and the lag before for a cycle that is not quite regular.
_BESIDE = (-1, 0, 1, 2)


def settle_lags(prepared: Prepared, options: TimeVariantOptions) -> TimeVariantOptions:
    data, lags, inputs = prepared.data, options.coupled_lags, options.acting_lags
    memory = own_lags(options, data.variables)
    if options.chooses_weight and "auto" in (
        options.lags,
        options.memory,
        data.inputs and options.input_lags,
    ):
        many = options.follows_steps(series_count(data, prepared.weights))
        lags, memory, inputs = _search(prepared, options, many)
    stated = (
        memory[0]
        if all(each == memory[0] for each in memory)
        else dict(zip(data.variables, memory, strict=True))
    )
    return options.model_copy(update={"lags": lags, "memory": stated, "input_lags": list(inputs)})


def most_coupled_lags(data: Data, options: TimeVariantOptions, many: bool) -> int:
    if options.lags != "auto" or not options.chooses_weight:
        return options.coupled_lags
    n = len(data.variables)
    affordable = min((_PANEL_WIDTH if many else _WIDTH) // n, len(data.y) // (3 * n), _COUPLED)
    return max(min(affordable, _typical_steps(data) // 8), 1) if n > 1 else 1


def _typical_steps(data: Data) -> int:
    """The length of the series that the middle row lies in."""
    lengths = np.sort(data.lengths)
    return int(lengths[np.searchsorted(np.cumsum(lengths), len(data.y) / 2)])


def _seasonal_lags(data: Data, longest: int) -> list[list[int]]:
    """Sets to choose from: the first few whole cycles of the seasons, each with the lags beside it."""
    seasons = [season for season in (data.axis.seasons if data.axis else ()) if season < longest]
    cycles = {
        multiple * season
        for season in seasons
        for multiple in range(1, _CYCLES + 1)
        if multiple * season < longest and (multiple <= 3 or multiple * season < max(seasons[-1], 2 * SHORT))
    }
    return [
        sorted({lag + shift for lag in sorted(cycles)[: count + 1] for shift in _BESIDE})
        for count in range(len(cycles))
    ]


def _search(
    prepared: Prepared, options: TimeVariantOptions, many: bool
) -> tuple[int, list[list[int]], tuple[int, ...]]:
    data, steps = prepared.data, _typical_steps(prepared.data)
    memory, coupled = own_lags(options, data.variables), most_coupled_lags(data, options, many)
    short, seasonal = [], []
    if options.memory == "auto":
        most = (
            min(SHORT, steps // 4, int(prepared.rows) // _ROWS_FOR_A_LAG)
            if options.lags == "auto"
            else coupled
        )
        short = list(range(1, max(most, 1) + 1))
        seasonal = _seasonal_lags(data, steps // 4 + 1) if options.lags == "auto" else []
    own = tuple(sorted({lag for lags in (short, *seasonal, *memory) for lag in lags}))
    inputs, chooses_inputs = options.acting_lags, options.input_lags == "auto" and bool(data.inputs)
    if chooses_inputs:
        inputs = tuple(range(max(min(_INPUTS, steps // 4, _WIDTH // len(data.inputs)), 1) + 1))
    given = coupled if many else max(coupled, *own, *inputs)
    further = coupled > options.coupled_lags or chooses_inputs
    table = Table(prepared, Lags(coupled, own, inputs, given), _PARTS if further else 1)

    standing_out = np.zeros(table.width, dtype=bool)
    for i in range(len(memory)):
        lags = table.known_lags(i) if options.memory == "auto" else memory[i]
        products, rows = (each.sum(axis=0) for each in table.products(i, lags))
        columns = dict(zip(lags, table.own_columns(len(lags)).tolist(), strict=True))
        forced = list(columns.values())[: int(rows) // _ROWS_FOR_A_LAG]
        taken = table.solve(products, rows, forced, table.others(i)).columns
        standing_out[taken := taken[taken < table.width]] = True
        if options.memory == "auto":
            memory[i] = _best_memory(table, products, rows, taken.tolist(), columns, short, seasonal)

    # The simplest candidates come first, and keep their place in a tie.
    of_inputs = table.sources >= len(memory)
    orders = sorted({options.coupled_lags, *table.lags[standing_out & ~of_inputs].tolist()})
    orders = [order for order in orders if order >= options.coupled_lags]
    acting = [options.acting_lags]
    if chooses_inputs and (found := tuple(np.unique(table.lags[standing_out & of_inputs]).tolist())):
        acting = sorted(
            {(1,), *(found[: count + 1] for count in range(len(found)))},
            key=lambda each: (len(each), each != (1,)),
        )
    masks = [np.where(of_inputs, np.isin(table.lags, each), table.lags <= orders[-1]) for each in acting]
    inputs = acting[_first_within_a_tie(table, memory, masks)]
    masks = [np.where(of_inputs, np.isin(table.lags, inputs), table.lags <= order) for order in orders]
    return orders[_first_within_a_tie(table, memory, masks)], memory, inputs


def _best_memory(
    table: Table,
    products: Array,
    rows: float,
    couplings: list[int],
    columns: dict[int, int],
    short: list[int],
    seasonal: list[list[int]],
) -> list[int]:
    """The first few short lags and the first few cycles, each as many as BIC supports."""
    best, least = [], np.inf
    for offered in [[], *seasonal]:
        cycles = [lag for lag in offered if lag in columns]
        lags = cycles + [lag for lag in short if lag in columns and lag not in cycles]
        found = table.solve(products, rows, couplings + [columns[lag] for lag in lags])
        sizes = np.arange(len(cycles), len(lags) + 1)
        losses = rows * np.log(found.squares[len(couplings) + sizes]) + sizes * np.log(max(rows, 8))
        losses[sizes * _ROWS_FOR_A_LAG > 2 * rows] = np.inf
        if losses.min() < least:
            best, least = sorted(lags[: sizes[losses.argmin()]]), losses.min()
    return best


def _first_within_a_tie(table: Table, memory: list[list[int]], masks: list[np.ndarray]) -> int:
    """Of these sets of columns, the first that the best does not beat on held-out rows beyond chance."""
    if len(masks) == 1:
        return 0
    losses = np.zeros((len(masks), _PARTS))
    for i, lags in enumerate(memory):
        products, rows = table.products(i, lags)
        training, squares = products.sum(axis=0) - products, np.empty_like(losses)
        for index, part in np.ndindex(losses.shape):
            allowed = masks[index] & table.others(i)
            found = table.solve(
                training[part], rows.sum() - rows[part], table.own_columns(len(lags)), allowed
            )
            columns, weights = np.append(found.columns, -1), np.append(found.weights, -1.0)
            squares[index, part] = weights @ products[part][np.ix_(columns, columns)] @ weights
        losses += rows / 2 * np.log(np.maximum(squares, 1e-12 * products[:, -1, -1] + 1e-300))
    behind = losses - losses[losses.sum(axis=1).argmin()]
    return int(np.argmax(behind.sum(axis=1) <= TIE + np.sqrt(_PARTS) * behind.std(axis=1, ddof=1)))
