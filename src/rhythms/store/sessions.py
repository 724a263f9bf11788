"""The SQLAlchemy sessions that a `transactional` receptor may write through."""

import sys

from rhythms.model.errors import InvalidInput
from rhythms.model.receptor import Receptor


def makes_async_sessions(factory: object) -> bool:
    """Whether `factory` is an `async_sessionmaker`, or a `sessionmaker` of `AsyncSession`s."""
    module = sys.modules.get("sqlalchemy.ext.asyncio")
    return module is not None and issubclass(getattr(factory, "class_", type), module.AsyncSession)


def check_transactional(receptor: Receptor, *, is_async: bool) -> None:
    """Refuse a `transactional` that the receptor's function could not use."""
    name, factory = receptor.name, receptor.transactional
    if not factory:
        return
    if factory is not True and not hasattr(factory, "class_"):
        raise InvalidInput(
            "transactional must be True, or a SQLAlchemy sessionmaker or async_sessionmaker, "
            f"not a {type(factory).__name__}",
            "transactional",
        )
    if is_async and not makes_async_sessions(factory):
        raise InvalidInput(
            f'"{name}" is lent a blocking connection, so it cannot be async def; '
            "give transactional= an async_sessionmaker",
            "transactional",
        )
