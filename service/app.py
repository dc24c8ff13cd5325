"""The ASGI application: the routes, behind the gate."""

from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from service import web
from service.api import (
    apply,
    datasets,
    document,
    fits,
    models,
    operations,
    operator,
    problems,
    results,
    studies,
)
from service.api.gate import Gate
from service.api.keys import Keys
from service.api.metrics import RequestMetrics
from service.settings import Settings


def create_app(settings: Settings, keys: Keys | None = None) -> FastAPI:
    """`service.server` sets `app.state.service` before the first request."""
    app = FastAPIOffline(  # /docs with its own scripts, so that it works without the internet
        title="ldsfit",
        version=version("ldsfit"),
        description="Fit linear dynamical systems: upload a dataset, submit a fit, then fetch or apply its result.",
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=problems.HANDLERS,
        servers=[{"url": settings.root_path}] if settings.root_path else None,
        redirect_slashes=False,
    )
    app.state.metrics = RequestMetrics()
    app.add_middleware(Gate, settings, keys or Keys(settings), app.state.metrics)
    for routes in datasets, fits, results, studies, apply, models, operator, operations:
        app.include_router(routes.router)
    web.mount(app)
    app.openapi = cache(partial(document.openapi, app))  # type: ignore[method-assign]
    return app
