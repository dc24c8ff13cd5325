"""The route of a fit's result."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response

from service import exports
from service.api import schemas
from service.api.context import caller
from service.api.heavy import JSON, attachment, streamed
from service.api.routing import also_as, new_router

router = new_router("fits")

MEDIA_TYPES = {"json": JSON, "npz": "application/octet-stream", "mat": "application/x-matlab-data"}
_FIELDS = "Only these parts or fields, with commas between, as in `model.Delta,loss`."
_FORM = "`natural`: a time-variant model as the parameters of an exponential family."


@router.get(
    "/v1/fits/{fit}/result",
    response_model=schemas.Result,
    responses=also_as(MEDIA_TYPES["npz"], MEDIA_TYPES["mat"]),
)
async def get_result(
    request: Request,
    fit: str,
    fields: Annotated[list[str] | None, Query(description=_FIELDS)] = None,
    format: Literal["json", "npz", "mat"] = "json",
    form: Annotated[Literal["standard", "natural"], Query(description=_FORM)] = "standard",
) -> Response:
    """The model, its loss, the diagnostics and the options as chosen. 409 until the fit has succeeded."""
    service, owner = caller(request)
    wanted = wanted_fields(fields)
    if (format, form) == ("json", "standard"):
        return streamed(await service.with_blobs(lambda: service.store.result(owner, fit)[0].json(wanted)))
    result, _ = await service.result(owner, fit)
    return await service.intake.reply_written(
        request,
        exports.write_result,
        *(result, wanted, format, form == "natural", service.work_memory),
        media_type=MEDIA_TYPES[format],
        headers=None if format == "json" else attachment(f"{fit}.{format}"),
    )


def wanted_fields(fields: list[str] | None) -> list[str]:
    return [name.strip() for listed in fields or [] for name in listed.split(",") if name.strip()]
