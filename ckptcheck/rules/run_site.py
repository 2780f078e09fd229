"""Put a finding of a dry run at the user's own line."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.records.findings import Excerpt, Finding
from ckptcheck.records.run import Site


def at(site: Site, finding: Finding) -> Finding:
    if site.path is None:
        return finding
    below = site.library if site.library and site.library.path != site.path else None
    evidence = ((f"in {place(below)}", below.text),) if below else ()
    return replace(
        finding,
        path=site.path,
        line=site.line,
        excerpt=Excerpt(site.text, 0, len(site.text)) if site.text else None,
        evidence=(*evidence, *finding.evidence),
    )


def place(site: Site) -> str:
    return f"{(site.path or '').rpartition('-packages/')[2]}:{site.line}"
