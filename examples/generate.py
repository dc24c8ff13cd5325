"""Write the CSV files of this folder. All are drawn from known models; none is a measurement."""

import shutil
from pathlib import Path

import numpy as np
from scipy import linalg

HERE = Path(__file__).parent


def plant(runs: int = 40, steps: int = 24) -> dict[str, np.ndarray]:
    """Runs of a heated tank. At step 12 a bypass opens: flow stops raising the pressure, and starts to cool."""
    before = 0.6 * np.eye(5)
    before[1, 0], before[2, 0], before[3, 4] = 0.4, 0.6, 0.5
    after = before.copy()
    after[2, 0], after[3, 0] = 0.0, -0.6
    x = np.random.default_rng(0).standard_normal((runs, steps, 5))
    for step in range(steps - 1):
        x[:, step + 1] += x[:, step] @ (before if step < 12 else after).T
    values = x * [1.5, 0.1, 0.2, 2.0, 4.0] + [30, 2, 5, 70, 120]
    columns = [*np.indices((runs, steps)).reshape(2, -1), *values.reshape(-1, 5).T]
    names = ["series", "step", "flow", "level", "pressure", "temperature", "power"]
    return dict(zip(names, columns, strict=True))


def channels(steps: int = 600, count: int = 24) -> dict[str, np.ndarray]:
    """Three hidden states, an oscillation and a slow drift, seen through many noisy channels."""
    random = np.random.default_rng(1)
    turn = 2 * np.pi / 20
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    A = linalg.block_diag(0.95 * rotation, 0.9)
    states = np.zeros((steps, 3))
    for step in range(1, steps):
        states[step] = A @ states[step - 1] + random.normal(size=3)
    # Each state shows most in its own part of the row of channels.
    loadings = np.exp(-(((np.linspace(0, 1, count)[:, None] - [0.1, 0.45, 0.9]) / 0.25) ** 2))
    values = 10 + states @ loadings.T + random.normal(size=(steps, count))
    values[random.random(values.shape) < 0.02] = np.nan
    return {"time": np.arange(steps)} | {f"ch{index + 1:02}": values[:, index] for index in range(count)}


def tanks(steps: int = 1000) -> dict[str, np.ndarray]:
    """Two pumps and three tanks. The second pump fills an unmeasured tank, which drains into the other two."""
    random = np.random.default_rng(2)
    A = np.array([[0.9, 0.0, 0.1], [0.05, 0.8, 0.3], [0.0, 0.0, 0.6]])
    B = np.array([[0.2, 0.0], [0.0, 0.0], [0.0, 0.5]])
    pumps = np.repeat(random.uniform(-5, 5, size=(steps // 10, 2)), 10, axis=0)
    levels = np.zeros((steps, 3))
    for step in range(1, steps):
        levels[step] = A @ levels[step - 1] + B @ pumps[step - 1] + random.normal(scale=0.05, size=3)
    measured = levels[:, :2] + [40, 30] + random.normal(scale=0.1, size=(steps, 2))
    columns = np.column_stack([np.arange(steps), pumps + 10, measured]).T
    return dict(zip(["time", "pump1", "pump2", "level1", "level2"], columns, strict=True))


def economy(months: int = 241) -> tuple[str, str]:
    """One business cycle behind six monthly indicators and a quarterly GDP, each published with its own delay.

    The first file is as it stands in December 2024, and the second holds what comes out in the next month.
    """
    random, cycle = np.random.default_rng(3), np.zeros(months)
    for month in range(1, months):
        cycle[month] = 0.8 * cycle[month - 1] + 0.6 * random.normal()
    names, delays = ["survey", "jobs", "output", "sales", "orders", "exports", "gdp"], [0, 1, 1, 1, 1, 2, 3]
    loadings, noises = [8, 0.15, 0.5, 0.4, 0.9, 0.7, 0.25], [5, 0.08, 0.35, 0.5, 1.0, 1.1, 0.08]
    moves = cycle[:, None] * loadings + random.normal(size=(months, 7)) * noises
    values = np.column_stack([moves[:, 0], 100 * np.exp(np.cumsum(0.25 + moves[:, 1:], axis=0) / 100)])
    values[np.arange(months) % 3 != 2, -1] = np.nan
    out_in = np.arange(months)[:, None] + delays

    def text(shown: np.ndarray) -> str:
        dates, cells = np.datetime64("2005-01") + np.arange(months), np.where(shown, values, np.nan)
        rows = (
            ",".join([f"{date}-01", *("" if np.isnan(cell) else f"{cell:.2f}" for cell in row)])
            for date, row in zip(dates, cells, strict=True)
            if not np.isnan(row).all()
        )
        return "\n".join([",".join(["date", *names]), *rows, ""])

    return text(out_in < months - 1), text(out_in == months - 1)


def write(name: str, columns: dict[str, np.ndarray], decimals: int = 2) -> None:
    rows = np.column_stack(list(columns.values())).round(decimals)
    lines = [",".join("" if np.isnan(cell) else f"{cell:g}" for cell in row) for row in rows]
    (HERE / name).write_text("\n".join([",".join(columns), *lines, ""]))


if __name__ == "__main__":
    write("plant.csv", plant(), decimals=3)
    shutil.copy(HERE / "plant.csv", HERE.parent / "service" / "web" / "static")  # the page's example
    write("channels.csv", channels())
    write("tanks.csv", tanks())
    for name, content in zip(("economy.csv", "economy-january.csv"), economy(), strict=True):
        (HERE / name).write_text(content)
