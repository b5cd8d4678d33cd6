"""The HTTP routes."""

from fastapi import FastAPI

from gateway.post.office import Office


def create(office: Office) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/healthz")
    async def health() -> dict[str, bool]:
        return {"ok": True}

    return app
