"""Keeps data in a chat message from mentioning anybody."""

import re

_ZERO_WIDTH_SPACE = "\u200b"
_MENTION = re.compile(
    r"@(?=everyone|here)"
    r"|@(?![\w-]{1,63}\.\w)"  # An address for mail is left as it is.
    r"|!(?=channel|everyone|group|here|subteam)",  # Slack's <!channel>
    re.IGNORECASE,
)


def without_mentions(data: str) -> str:
    """`data` looking the same, with each mention broken by a character of no width."""
    return _MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", data)
