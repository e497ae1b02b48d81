"""Concepts, their names and what is narrower than what, from CSV or from SKOS and other RDF."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from regal_core.corpus.sheets import delimited_records
from regal_core.corpus.table import as_text
from regal_core.errors import DataError, RuleError
from regal_core.labels import find_label, label_key, unknown
from regal_core.rules.knowledge.terms import Terms
from regal_core.rules.source import RDF_FORMATS, Source

_CONCEPT_COLUMNS = ("concept", "term", "name", "label", "child", "word", "keyword")
_BROADER_COLUMNS = ("broader", "parent", "category")
_SYNONYM_COLUMNS = ("synonyms", "synonym", "aliases")
_IN_CELL = re.compile(r"[|;]")


@dataclass
class Taxonomy:
    names: dict[object, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By concept, with the preferred one first."""
    narrower: dict[object, list[object]] = field(default_factory=lambda: defaultdict(list))

    def terms(self, name: str = "") -> Terms:
        """The names of that concept and of all under it, or of every concept."""
        key = label_key(name)
        chosen = [c for c, names in self.names.items() if not name or key in map(label_key, names)]
        if name and not chosen:
            raise RuleError(unknown("concept", name, (own[0] for own in self.names.values())))
        seen = set(chosen)
        for concept in chosen:
            below = [item for item in self.narrower.get(concept, []) if item not in seen]
            chosen += below
            seen.update(below)
        named = [self.names[concept] for concept in chosen if concept in self.names]
        return Terms([n for own in named for n in own], [own[0] for own in named for _ in own])


@lru_cache(maxsize=16)
def read_taxonomy(source: Source) -> Taxonomy:
    return _from_rdf(source) if source.format in RDF_FORMATS else _from_table(source)


def _from_table(source: Source) -> Taxonomy:
    try:
        records = delimited_records(source.text, source.file_name, _CONCEPT_COLUMNS)
    except DataError:
        records = []
    columns = list(records[0]) if records else []
    concept, broader, synonyms = (
        next(filter(None, (find_label(name, columns) for name in names)), "")
        for names in (_CONCEPT_COLUMNS, _BROADER_COLUMNS, _SYNONYM_COLUMNS)
    )
    if not concept:
        raise RuleError(
            f'{source.file_name} must be a table whose header has "concept", and may have '
            '"broader" and "synonyms". Save a plain list of terms as .txt.'
        )
    taxonomy = Taxonomy()

    def add(name: str) -> str:
        names = taxonomy.names[label_key(name)]
        names[:1] = names[:1] or [name]
        return label_key(name)

    for record in records:
        if name := as_text(record[concept]).strip():
            taxonomy.names[add(name)] += _cell_items(record.get(synonyms))
            for parent in _cell_items(record.get(broader)):
                taxonomy.narrower[add(parent)].append(label_key(name))
    if not taxonomy.names:
        raise RuleError(f'the column "{concept}" of {source.file_name} is empty.')
    return taxonomy


def _cell_items(cell: object) -> list[str]:
    return [*filter(None, map(str.strip, _IN_CELL.split(as_text(cell))))]


def _from_rdf(source: Source) -> Taxonomy:
    from rdflib import OWL, RDF, RDFS, SKOS, Graph, URIRef

    logging.getLogger("rdflib").setLevel(logging.CRITICAL)
    try:
        # These formats, unlike JSON-LD and N3, have no way to make the parser fetch anything.
        graph = Graph().parse(
            data=source.text.lstrip(), format=RDF_FORMATS[source.format], publicID="urn:regal:x/"
        )
    except Exception as error:  # Its parsers share no base class.
        detail = " ".join(str(error).split())[:200]
        raise RuleError(f"{source.file_name} is not valid RDF: {detail}") from None

    taxonomy = Taxonomy()
    for naming in (SKOS.prefLabel, RDFS.label, SKOS.altLabel, SKOS.hiddenLabel):
        for concept, name in sorted(graph.subject_objects(naming), key=lambda pair: str(pair[1])):
            taxonomy.names[concept].append(str(name))
    upward = (SKOS.broader, SKOS.broaderTransitive, RDFS.subClassOf, RDF.type)
    links = [(above, below) for link in upward for below, above in graph.subject_objects(link)]
    links += graph.subject_objects(SKOS.narrower | SKOS.narrowerTransitive)
    for above, below in sorted(links):
        taxonomy.narrower[above].append(below)
        for concept in (above, below):
            is_standard = str(concept).startswith(tuple(map(str, (OWL, RDF, RDFS, SKOS))))
            if isinstance(concept, URIRef) and not is_standard and concept not in taxonomy.names:
                taxonomy.names[concept] = [re.split("[#/:]", concept)[-1].replace("_", " ")]
    return taxonomy
