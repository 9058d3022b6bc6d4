"""An exact, crash-safe and fast evaluator for POLAR-Bench."""

from typing import TYPE_CHECKING, Any

from polar_async.errors import PolarError

if TYPE_CHECKING:
    from polar_async.api import Results, compare, evaluate, evaluate_async, instances, read, score
    from polar_async.chat import Message, Turn
    from polar_async.config import RunConfig
    from polar_async.models.python.context import Context

__all__ = [
    "Context",
    "Message",
    "PolarError",
    "Results",
    "RunConfig",
    "Turn",
    "compare",
    "evaluate",
    "evaluate_async",
    "instances",
    "read",
    "score",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command's help does not wait for the HTTP client.
    if name not in __all__:
        raise AttributeError(f"module 'polar_async' has no attribute {name!r}")
    import importlib

    module = {"Message": "chat", "Turn": "chat", "RunConfig": "config", "Context": "models.python.context"}.get(
        name, "api"
    )
    return getattr(importlib.import_module(f"polar_async.{module}"), name)
