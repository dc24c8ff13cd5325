"""The routes of datasets."""

import hashlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from fastapi import Body, Query, Request, Response

from engine import InputError, SyntheticOptions
from service import exports, intake
from service.api import schemas
from service.api.context import Service, caller
from service.api.heavy import JSON, attachment
from service.api.jobs import IdempotencyKey, key_of
from service.api.replies import After, Limit, json_reply, moment, page
from service.api.routing import also_as, new_router
from service.api.uploads import receive_upload
from service.appending import append_upload
from service.errors import CrashError
from service.readers import ReadError, ReadOptions, TooLargeError
from service.storage import sources
from service.storage.checksums import checksum_of
from service.storage.files import DatasetFiles

router = new_router("datasets")

_MEDIA_TYPES = {"json": JSON, "csv": "text/csv", "npy": "application/octet-stream"}
_FILE = {"type": "string", "format": "binary"}
_UPLOAD = {
    "required": False,
    "content": {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "properties": {"file": _FILE},
                "required": ["file"],
                "additionalProperties": False,
            }
        },
        "application/octet-stream": {"schema": _FILE},
        "text/csv": {
            "schema": {"type": "string"},
            "example": "step,a,b\n0,1.0,0.5\n1,0.7,0.9\n2,0.2,0.8\n3,-0.1,0.4\n",
        },
    },
}
_SYNTHETIC = {
    "generator": "st-lds",
    "seed": 1,
    "series": 50,
    "steps": 20,
    "variables": 5,
    "regime": "stepwise",
}


@router.post(
    "/v1/datasets", status_code=201, response_model=schemas.Dataset, openapi_extra={"requestBody": _UPLOAD}
)
async def upload_dataset(
    request: Request, options: Annotated[schemas.Upload, Query()], idempotency_key: IdempotencyKey = ""
) -> Response:
    """Upload time series, as the raw body or as the form field `file`. `layout` says how the file was read."""
    service, owner = caller(request)
    read: Any = intake.read_upload
    if options.after is not None:
        record = _shown(await service.blocking(service.store.dataset, owner, options.after))
        read = partial(append_upload, earlier=await service.dataset_files(owner, options.after), about=record)
    with _new_files(service) as files:
        reading = ReadOptions(**options.model_dump(exclude={"after", "source"}, exclude_unset=True))
        if options.source is None:
            named = await receive_upload(service, request, files.values, reading)
        else:
            await _fetch(request, options.source, files.values)
            named = reading.model_copy(update={"name": reading.name or options.source.rpartition("/")[2]})

        async def describe() -> bytes:
            try:
                return await service.intake.call(request, read, files, named, service.settings.read_limits)
            except CrashError as error:
                raise ReadError(
                    f"The file could not be read, and may be damaged or too large. {error}"
                ) from None

        content = await service.with_blobs(checksum_of, files.values, True) if idempotency_key else ""
        return await _created(request, files, describe, idempotency_key, content + options.model_dump_json())


@router.post("/v1/datasets/synthetic", status_code=201, response_model=schemas.Dataset)
async def generate_dataset(
    request: Request,
    options: Annotated[SyntheticOptions, Body(examples=[_SYNTHETIC])],
    idempotency_key: IdempotencyKey = "",
) -> Response:
    """Draw a dataset from a random model, which is kept as its `truth`."""
    service, _ = caller(request)
    # A generator holds its draws and the data made from them.
    most = min(service.settings.max_cells, service.work_memory // 16)
    if options.cells > most:
        raise TooLargeError(
            f"The data and their model would have {options.cells:,} cells, and `max_cells` and `max_memory` allow "
            f"{most:,}. Ask for fewer series, steps or variables."
        )
    service.store.scratch.require_room(8 * options.cells)
    with _new_files(service) as files:
        describe = partial(service.intake.call, request, intake.generate, files, options)
        return await _created(request, files, describe, idempotency_key, options.model_dump_json())


@router.get("/v1/datasets", response_model=schemas.Datasets)
async def list_datasets(request: Request, limit: Limit = 50, after: After = None) -> Response:
    """Your datasets, newest first."""
    service, owner = caller(request)
    rows = await service.blocking(service.store.datasets, owner, limit + 1, int(after) if after else None)
    return page(rows, limit, _shown)


@router.get("/v1/datasets/{dataset}", response_model=schemas.Dataset)
async def get_dataset(request: Request, dataset: str) -> Response:
    service, owner = caller(request)
    return json_reply(_shown(await service.blocking(service.store.dataset, owner, dataset)))


@router.delete("/v1/datasets/{dataset}", status_code=204)
async def delete_dataset(
    request: Request,
    dataset: str,
    cascade: Annotated[bool, Query(description="Also delete its fits, stopping any that run.")] = False,
) -> None:
    """Delete a dataset. While it has fits this is refused with 409, unless `cascade` is set."""
    service, owner = caller(request)
    await service.with_blobs(service.store.delete_dataset, owner, dataset, cascade)


@router.get(
    "/v1/datasets/{dataset}/values",
    response_model=schemas.Values,
    responses=also_as(_MEDIA_TYPES["csv"], _MEDIA_TYPES["npy"]),
)
async def get_values(
    request: Request,
    dataset: str,
    format: Literal["json", "csv", "npy"] = "json",
    series: Annotated[int | None, Query(ge=0, description="Only this series.")] = None,
    columns: Annotated[list[str] | None, Query(description="Only these variables.")] = None,
    max_steps: Annotated[
        int | None, Query(ge=1, description="Thin the steps evenly to at most these.")
    ] = None,
) -> Response:
    """The numbers as they were read. JSON and NPY pad shorter series with missing cells."""
    service, owner = caller(request)
    files = await service.dataset_files(owner, dataset)
    return await service.intake.reply_written(
        request,
        intake.write_values,
        *(files, intake.Selection(series, columns or [], max_steps), format, service.settings.max_cells),
        media_type=_MEDIA_TYPES[format],
        headers=None if format == "json" else attachment(f"{dataset}.{format}"),
    )


@router.get("/v1/datasets/{dataset}/truth", response_model=schemas.Truth)
async def get_truth(request: Request, dataset: str) -> Response:
    """The model that a synthetic dataset was drawn from."""
    service, owner = caller(request)
    return await service.intake.reply_written(
        request, exports.write_truth, await service.dataset_files(owner, dataset)
    )


@contextmanager
def _new_files(service: Service) -> Iterator[DatasetFiles]:
    with service.store.scratch.file() as values, service.store.scratch.file() as about:
        yield DatasetFiles(values, about)


async def _fetch(request: Request, source: str, target: Path) -> None:
    service, owner = caller(request)
    sources.require_allowed(service.settings, owner, source)
    async for chunk in request.stream():
        if chunk:
            raise InputError("Give either `source` or a body, and not both.")
    async with service.fetches[owner]:
        await service.with_blobs(sources.fetch, service.settings, source, target, service.store.scratch)


async def _created(
    request: Request,
    files: DatasetFiles,
    describe: Callable[[], Awaitable[bytes]],
    idempotency_key: str,
    asked: str,
) -> Response:
    """`describe` fills the files, unless the key has made this dataset already. `asked` tells requests apart."""
    service, owner = caller(request)
    key = key_of(owner, idempotency_key)
    digest = key and hashlib.sha256(asked.encode()).hexdigest()
    row = await service.blocking(service.store.dataset_by_key, key) if key else None
    if row is None:
        add = partial(service.store.add_dataset, idempotency_key=key, request=digest)
        row = await service.with_blobs(add, owner, files, await describe())
    if row.request != digest:
        raise InputError(
            "This `Idempotency-Key` was used for another request. Give each dataset a key of its own."
        )
    return json_reply(_shown(row), 201, {"Location": f"/v1/datasets/{row.id}"})


def _shown(row: Any) -> dict[str, Any]:
    description = orjson.loads(row.description)
    # Descriptions in the first stored format lack these.
    description.setdefault("labels", {})
    description.setdefault("after", None)
    description["layout"].setdefault("options", {})
    return {"id": row.id, **description, "created_at": moment(row.created_at)}
