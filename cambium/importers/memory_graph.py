"""The knowledge graph of MCP's reference memory server: entities with observations, and relations between them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from cambium.base.text import distinct, tidy
from cambium.importers.loose_record import record_of
from cambium.importers.record import Record, digest
from cambium.parsers.fields import Fields


class Graph:
    """Gathers a file's entities and relations, since a relation may come before its entity or long after."""

    def __init__(self) -> None:
        self._entities: list[tuple[str, Fields]] = []
        self._relations: list[tuple[str, str, str, str]] = []

    def take(self, fields: Fields, where: str) -> bool:
        """Whether it is an entity or a relation."""
        start, verb, end = fields.text("from"), fields.text("relation_type"), fields.text("to")
        if start and verb and end:
            self._relations.append((where, start, end, f"{start} {verb.replace('_', ' ')} {end}"))
        elif fields.text("name") and fields.text("observations", "entity_type"):
            self._entities.append((where, fields))
        else:
            return False
        return True

    def records(self) -> Iterator[Record]:
        """A relation is a line of its entity's item, or an item by itself if the file has neither end."""
        names = {fields.text("name") for _, fields in self._entities}
        related: dict[str, list[str]] = defaultdict(list)
        for where, start, end, sentence in self._relations:
            if owner := next((name for name in (start, end) if name in names), ""):
                related[owner].append(sentence)
            else:
                yield Record(slot=sentence, where=where, content=sentence, kind="relation", twin=digest(sentence))
        for where, fields in self._entities:
            name, kind = fields.text("name"), fields.text("entity_type")
            lines = distinct([*fields.texts("observations"), *related[name]]) or [kind]
            content = f"{name} — " + "\n".join(lines)
            record = record_of(fields, content, slot=name, where=where, ref=name)
            yield replace(record, kind=kind or "entity", twin=digest(name, tidy(content)), is_named=True)
