"""What a lock must not hold, since it is committed: credentials, absolute paths and prose."""

from __future__ import annotations

import re

from ckptcheck.files.locate import is_url
from ckptcheck.locking.places import Checkout

MAX_TEXT_LENGTH = 200
MAX_SPACES = 4

_SECRET_NAME = re.compile(
    r"passw|pwd|secret|credential|cookie|webhook|(^|[_.-])(auth|authorization|dsn)$"
    r"|(api|access|private|license|wandb|ssh|account).?key"
    r"|(?<!bos_)(?<!eos_)(?<!pad_)(?<!unk_)(?<!sep_)(?<!cls_)(?<!mask_)token$",
    re.I,
)
_SECRET_VALUE = re.compile(
    r"\b(hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|ASIA|AIza|eyJ)[\w-]{12,}|BEGIN [A-Z ]*KEY"
    r"|(token|password|secret|key)[= ]\S{8,}|://[^/\s]*@"
)
_ABSOLUTE = re.compile(r"(?<![\w.:/}>)<\]-])(~?/[\w.@+-][^\s'\",;:]*|[A-Za-z]:\\[^\s'\",;]*)")


def is_secret(name: str, value: object) -> bool:
    """A switch such as `use_auth_token: false` gives nothing away."""
    return (
        not isinstance(value, bool | None)
        and _SECRET_NAME.search(name) is not None
        and (isinstance(value, str) or not name.lower().endswith("token"))
    )


def public_value(text: str, checkout: Checkout) -> str | None:
    """A saved value as a lock may hold it, or None."""
    if is_url(text) and " " not in text:
        text = checkout.name_of(text) or ""
    if len(text) > MAX_TEXT_LENGTH or text.count(" ") > MAX_SPACES or _SECRET_VALUE.search(text):
        return None
    if _ABSOLUTE.fullmatch(text) and not text.startswith("~"):
        name = checkout.name_of(text)
        return name and name.removeprefix("hf://")
    return None if _ABSOLUTE.search(text) else text


def public_message(text: str, checkout: Checkout) -> str:
    """A reader's sentence, in which a path outside the project is cut down to its last name."""

    def shortened(found: re.Match[str]) -> str:
        return checkout.name_of(found[0]) or re.split(r"[/\\]", found[0])[-1]

    return _ABSOLUTE.sub(shortened, text)
