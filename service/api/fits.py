"""The routes of fits: submitting, listing and deleting them."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from engine import InputError
from service import intake, submissions
from service.api import jobs, schemas
from service.api.context import caller
from service.api.replies import After, Limit, page
from service.api.routing import new_router

router = new_router("fits")

_ID = "the id of a dataset"
_EXAMPLES = {
    "st-lds": {"dataset": _ID, "method": "st-lds", "lambda": 0.01},
    "var": {"dataset": _ID, "method": "lds", "window": "all", "lags": 2},
    "em": {"dataset": _ID, "method": "em", "states": 2},
    "n4sid": {"dataset": _ID, "method": "n4sid", "inputs": ["x1"], "states": 2},
}


@router.post("/v1/fits", **jobs.submission(schemas.Fit, schemas.FIT_REQUESTS.values(), _EXAMPLES))
async def submit_fit(
    request: Request, prefer: jobs.Prefer = "", idempotency_key: jobs.IdempotencyKey = ""
) -> Response:
    """Check the options against the dataset, and queue the fit. Once accepted, it survives a restart."""
    service, owner = caller(request)
    fit, longest = await jobs.parsed(request, submissions.of_fit), service.settings.max_seconds
    if fit.like is not None:
        earlier = (await service.blocking(service.store.fits.get, owner, fit.like)).id
        result, _ = await service.result(owner, earlier)
        fit = await service.checks.call(request, submissions.completed, fit, result, earlier)
    if fit.timeout and fit.timeout > longest:
        raise InputError(f"`timeout` cannot be over this server's limit of {longest:g} s (`max_seconds`).")

    async def checked() -> dict[str, Any]:
        files = await service.dataset_files(owner, fit.subject)
        return {
            "memory": await service.checks.call(
                request, intake.check_fit, files, fit.options_json, service.job_memory
            )
        }

    asked = {"role": "fit", "dataset": fit.subject, "method": fit.method, "options": fit.options_json}
    return await jobs.submit(request, idempotency_key, asked, checked)


@router.get("/v1/fits", response_model=schemas.Fits)
async def list_fits(
    request: Request,
    limit: Limit = 50,
    after: After = None,
    dataset: jobs.OfDataset = None,
    status: jobs.WithStatus = None,
) -> Response:
    """Your fits, newest first."""
    service, owner = caller(request)
    rows = await service.blocking(
        service.store.fits.page, owner, limit + 1, int(after) if after else None, dataset, status
    )
    return page(rows, limit, jobs.shown)


jobs.add_routes(router, "fit", schemas.Fit)


@router.delete("/v1/fits/{fit}", status_code=204)
async def delete_fit(
    request: Request,
    fit: str,
    cascade: Annotated[bool, Query(description="Delete its studies and names too.")] = False,
) -> None:
    """Delete a fit and its result, stopping it if it runs. 409 if it has studies or a name, unless `cascade` is set."""
    await jobs.delete(request, fit, "fit", cascade)
