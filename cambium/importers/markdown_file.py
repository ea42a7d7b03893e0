"""The `markdown` adapter: one record for each section of a page, in any format that can be followed."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cambium.base.text import one_line
from cambium.importers.reading import read_bytes
from cambium.importers.record import Problems, Record, digest, record_of
from cambium.parsers.pages import read_page


def read(path: Path, name: str, problems: Problems) -> Iterator[Record]:
    page = read_page(name, read_bytes(path))
    for warning in page.warnings:
        problems.warn(warning)
    for line, what, why in page.skipped:
        problems.skip(f"{what} at line {line} of {name}", why)
    shared = record_of(page.fields, "", slot="", where="", ref="")
    for section in page.sections:
        typed = section.typed or section  # so that keys and refs stay as earlier releases made them
        slot, content = " > ".join(typed.headings), section.content
        yield replace(
            shared,
            slot=slot,
            where=f"the section at line {section.line} of {name}",
            content=content,
            ref=f"{name}#{one_line(slot, 200)}" if slot else name,
            why=shared.why or page.description,
            retired=section.retired,
            path=name,
            line=section.line,
            details=section.details,
            twin=digest(content),
            page=page.source,
            typed=typed.content,
        )
