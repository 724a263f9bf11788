"""Keys for things whose own names may be of any length, and hold any character."""

from hashlib import blake2b

from rhythms.model.limits import NAME_LENGTH


def digest(*parts: object) -> str:
    """A short text that only these `parts` have, in every process."""
    text = "".join(f"{len(str(part))}:{part}" for part in parts)
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def marked_key(shown: str, *identity: object) -> str:
    """As much of `shown` as a key can hold, and then the digest of what it stands for."""
    mark = f"~{digest(*identity)}"
    kept = shown[: NAME_LENGTH - len(mark)]
    if not kept.isascii() or not kept.isprintable():
        kept = "".join(each if _is_allowed(each) else "?" for each in kept)
    return kept + mark


def key_within(source: str, name: str) -> str:
    """`SOURCE:NAME`, which is marked only if it would be ambiguous or no key as it stands."""
    key = f"{source}:{name}"
    if ":" not in source and len(key) <= NAME_LENGTH and all(map(_is_allowed, key)):
        return key
    return marked_key(key, source, name)


def _is_allowed(character: str) -> bool:
    # `isprintable` changes with Python's Unicode tables, and a key must never change.
    return " " <= character <= "~" or "\xa0" <= character < "\ud800" or character > "\udfff"
