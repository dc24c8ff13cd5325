"""Make the folder of a new stored format, once: `python -m tests.service.stored.make [FOLDER]`.

It holds what a real server stored, and what that server replied.
"""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import pandas as pd

from service.storage.bundle import VERSION
from tests.service.calls import WAIT, created, fitted, walk
from tests.service.servers import Embedded, until


def dated_panel():
    """Two labelled series that cross a change to summer time, one of them with an absent row."""
    hours = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Berlin")
    keys = pd.MultiIndex.from_product([["s1", "s2"], hours], names=["subject", "time"])
    frame = pd.DataFrame(walk(shape=(120, 2)).round(3), keys, ["a", "b"]).drop(keys[7]).reset_index()
    frame["group"] = frame["subject"].map({"s1": "ill", "s2": "well"})
    return frame.to_csv(index=False).encode()


def replies(http):
    def synthetic(**options):
        return created(http.post("/v1/datasets/synthetic", json={"seed": 1, **options}))["id"]

    def reply(method, path, **request):
        return http.request(method, path, **request).raise_for_status().json()

    panel = synthetic(generator="st-lds", series=12, steps=4, variables=2)
    dated = reply("POST", "/v1/datasets", content=dated_panel(), headers={"Idempotency-Key": "dated"})["id"]
    record = synthetic(generator="em", steps=80, variables=3, states=2)
    expected = {}
    for dataset, options in [
        (panel, {"method": "st-lds"}),
        (record, {"method": "em", "states": 2}),
        (record, {"method": "n4sid", "states": 2, "holdout": 0.25}),
        (dated, {"method": "st-lds"}),
    ]:
        fit = fitted(http, dataset, **options)
        forecast = reply("POST", f"/v1/fits/{fit}/forecast", json={"horizon": 2})
        expected[fit] = {
            "result": reply("GET", f"/v1/fits/{fit}/result"),
            "upper": forecast["upper"],
            "times": forecast["times"],
            "labels": reply("GET", f"/v1/datasets/{dataset}")["labels"],
        }
    reply("PUT", "/v1/models/daily", json={"fit": fit})
    study = reply("POST", "/v1/studies", json={"fit": fit, "kind": "backtest", "origins": 3}, headers=WAIT)[
        "id"
    ]
    studied = {"id": study, "result": reply("GET", f"/v1/studies/{study}/result")}
    expected[fit] |= {"name": "daily", "key": "dated", "study": studied}
    return expected


def make(folder):
    if folder.exists():
        sys.exit(f"{folder} exists. A released format is never made again.")
    with TemporaryDirectory() as scratch, Embedded(Path(scratch), workers=1, warm_up=False) as server:
        with server.client() as http:
            expected = replies(http)
            parts = [event["part"] for event in server.api.events("part started")]
            until(
                lambda: not any(key.startswith(tuple(parts)) for key in server.stored()),
                "the parts' files to go",
            )
        shutil.copytree(server.api.data_dir / "blobs", folder / "blobs")
        with closing(sqlite3.connect(server.api.data_dir / "ldsfit.sqlite")) as database:
            (folder / "records.sql").write_text("\n".join(database.iterdump()) + "\n")
    (folder / "expected.json").write_bytes(orjson.dumps(expected))


if __name__ == "__main__":
    make(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / f"format-{VERSION}")
