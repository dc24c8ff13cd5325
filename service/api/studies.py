"""The routes of studies."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from service import submissions
from service.api import jobs, schemas
from service.api.context import caller
from service.api.heavy import attachment, streamed
from service.api.replies import After, Limit, page
from service.api.results import MEDIA_TYPES, wanted_fields
from service.api.routing import also_as, new_router
from service.jobs import studying

router = new_router("studies")

# The fewest parts that a study starts as, so that it can use workers that join later.
_LEAST_WIDTH = 8
_EXAMPLES = {"backtest": {"fit": "the id of a fit", "kind": "backtest", "horizon": 4, "origins": 20}}
_FIELDS = "Only these fields, with commas between, as in `rmse,baselines.own_ar`."


@router.post("/v1/studies", **jobs.submission(schemas.Study, schemas.STUDY_REQUESTS.values(), _EXAMPLES))
async def submit_study(
    request: Request, prefer: jobs.Prefer = "", idempotency_key: jobs.IdempotencyKey = ""
) -> Response:
    """Check the arguments against a fit that has succeeded, and queue its refits. They survive a restart."""
    service, owner = caller(request)
    study = await jobs.parsed(request, submissions.of_study)
    fit = (await service.blocking(service.store.fits.get, owner, study.subject)).id  # it may be given by name
    asked = {"role": "study", "parent": fit, "method": study.method, "options": study.options_json}

    async def checked() -> dict[str, Any]:
        result, dataset = await service.result(owner, fit)
        source = studying.Source(await service.dataset_files(owner, dataset), result, asked["options"])
        pieces, memory = await service.checks.call(request, studying.check, source, service.job_memory)
        width = max(_LEAST_WIDTH, 2 * service.housekeeping.workers)
        return {"dataset": dataset, "pieces": pieces, "memory": memory, "width": width}

    return await jobs.submit(request, idempotency_key, asked, checked)


@router.get("/v1/studies", response_model=schemas.Studies)
async def list_studies(
    request: Request,
    limit: Limit = 50,
    after: After = None,
    fit: Annotated[str | None, Query(description="Only those of this fit.")] = None,
    kind: Annotated[schemas.StudyKind | None, Query(description="Only those of this kind.")] = None,
    dataset: jobs.OfDataset = None,
    status: jobs.WithStatus = None,
) -> Response:
    """Your studies, newest first."""
    service, owner = caller(request)
    cursor = int(after) if after else None
    rows = await service.blocking(
        service.store.fits.page, owner, limit + 1, cursor, dataset, status, "study", fit, kind
    )
    return page(rows, limit, jobs.shown)


jobs.add_routes(router, "study", schemas.Study)


@router.delete("/v1/studies/{study}", status_code=204)
async def delete_study(request: Request, study: str) -> None:
    """Delete a study and its result, stopping it if it runs."""
    await jobs.delete(request, study, "study")


@router.get(
    "/v1/studies/{study}/result",
    response_model=schemas.StudyResult,
    responses=also_as(MEDIA_TYPES["npz"], MEDIA_TYPES["mat"]),
)
async def get_study_result(
    request: Request,
    study: str,
    fields: Annotated[list[str] | None, Query(description=_FIELDS)] = None,
    format: Literal["json", "npz", "mat"] = "json",
) -> Response:
    """The result of the study's kind. 409 until the study has succeeded."""
    service, owner = caller(request)
    result, wanted = await service.with_blobs(service.store.study_result, owner, study), wanted_fields(fields)
    if format == "json":
        return streamed(await service.with_blobs(result.json, wanted))
    return await service.intake.reply_written(
        request,
        studying.export,
        *(result, wanted, format),
        media_type=MEDIA_TYPES[format],
        headers=attachment(f"{study}.{format}"),
    )
