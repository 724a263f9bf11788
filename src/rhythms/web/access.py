"""Authentication: tokens, session cookies and the allowed host names."""

import hmac
import ipaddress
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, TypeAlias

from rhythms.model.errors import InvalidInput
from rhythms.model.secrets import keep_secrets_of

if TYPE_CHECKING:
    from starlette.requests import Request

    from rhythms.app.engine import Engine


class Access(StrEnum):
    """What a request may do."""

    NONE = "none"
    READ = "read"
    FULL = "full"

    def __bool__(self) -> bool:
        return self is not Access.NONE


Verdict: TypeAlias = Access | bool | None
Authorize: TypeAlias = Callable[["Request"], Verdict | Awaitable[Verdict]]
"""The mounting application's own check. True is `Access.FULL`; False or None, `Access.NONE`."""


def setting(engine: "Engine", name: str) -> str | None:
    """A variable of the environment, or else of the deployment's .env. A blank one is unset."""
    variables = engine.folder.variables if engine.folder else {}
    return os.environ.get(name, "").strip() or variables.get(name, "").strip() or None


@dataclass(frozen=True, slots=True)
class AccessPolicy:
    """Decides a request's access. If `hosts` is None, any Host header is allowed."""

    tokens: dict[Access, str] = field(repr=False)
    authorize: Authorize | None
    hosts: frozenset[str] | None

    @classmethod
    def of(
        cls,
        engine: "Engine",
        token: str | None,
        read_token: str | None,
        authorize: Authorize | None,
        hosts: Iterable[str] | None,
    ) -> "AccessPolicy":
        given = {
            Access.FULL: token or setting(engine, "RHYTHMS_TOKEN"),
            Access.READ: read_token or setting(engine, "RHYTHMS_READ_TOKEN"),
        }
        tokens = {access: each for access, each in given.items() if each}
        if not tokens and authorize is None:
            raise InvalidInput(
                "the dashboard is never open to all; give token= or authorize=, "
                "or set RHYTHMS_TOKEN",
                "token",
            )
        if len(set(tokens.values())) < len(tokens):
            raise InvalidInput("the read-only token is the full one; choose another", "read_token")
        if not all(re.fullmatch("[!-~]{1,1000}", each) for each in tokens.values()):
            raise InvalidInput(
                "a token goes in a header, so write it in ASCII with no spaces, "
                "in at most 1,000 characters",
                "token",
            )
        keep_secrets_of({f"{access} token": each for access, each in tokens.items()})
        if hosts is None:
            hosts = setting(engine, "RHYTHMS_HOSTS")
        if isinstance(hosts, str):
            hosts = hosts.replace(",", " ").split()
        return cls(tokens, authorize, None if hosts is None else frozenset(map(_host_name, hosts)))

    def for_token(self, given: str) -> Access:
        """The access that the token `given` grants."""
        return self._match(given.strip(), lambda access: self.tokens[access])

    def cookie(self, access: Access, expires: int) -> str:
        """A session cookie, signed with the token so that changing the token ends the session."""
        signature = hmac.digest(self.tokens[access].encode(), b"cookie %d" % expires, "sha256")
        return f"{expires}.{signature.hex()}"

    def for_cookie(self, given: str, now: float) -> Access:
        """The access that the cookie `given` grants."""
        expires = re.match("[0-9]{1,12}", given)
        if expires is None or int(expires[0]) < now:
            return Access.NONE
        return self._match(given, lambda access: self.cookie(access, int(expires[0])))

    def allows_host(self, host: str) -> bool:
        """Whether to serve this Host header. An IP address is safe: DNS rebinding needs a name."""
        name = _host_name(host)
        if self.hosts is None or name in self.hosts or name.rpartition(".")[2] == "localhost":
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True

    def _match(self, given: str, expected: Callable[[Access], str]) -> Access:
        for access in self.tokens:
            if hmac.compare_digest(given.encode(errors="replace"), expected(access).encode()):
                return access
        return Access.NONE


def _host_name(host: str) -> str:
    return re.sub(r":\d*$", "", host.lower()).strip("[]").removesuffix(".")
