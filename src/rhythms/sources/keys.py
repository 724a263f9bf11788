"""Makes valid deadline keys from names of any length and with any characters."""

from hashlib import blake2b

from rhythms.model.limits import NAME_LENGTH


def digest(*parts: object) -> str:
    """A short hash of `parts`, the same in every process."""
    text = "".join(f"{len(str(part))}:{part}" for part in parts)
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def hashed_key(shown: str, *identity: object) -> str:
    """`shown`, cut and cleaned to fit a key, followed by a hash of `identity`."""
    suffix = f"~{digest(*identity)}"
    kept = shown[: NAME_LENGTH - len(suffix)]
    if not kept.isascii() or not kept.isprintable():
        kept = "".join(each if _is_allowed(each) else "?" for each in kept)
    return kept + suffix


def source_key(source: str, name: str) -> str:
    """`SOURCE:NAME`, with a hash appended if that would be ambiguous or not a valid key."""
    key = f"{source}:{name}"
    if ":" not in source and len(key) <= NAME_LENGTH and all(map(_is_allowed, key)):
        return key
    return hashed_key(key, source, name)


def _is_allowed(character: str) -> bool:
    # `isprintable` changes with Python's Unicode tables, and a key must never change.
    return " " <= character <= "~" or "\xa0" <= character < "\ud800" or character > "\udfff"
