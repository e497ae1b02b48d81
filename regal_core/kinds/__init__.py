"""The kinds of task. Each is one module with a subclass of `protocol.TaskKind`."""

from regal_core.errors import RegalError
from regal_core.kinds.answers import Answering
from regal_core.kinds.classification import Classification
from regal_core.kinds.multilabel import Multilabel
from regal_core.kinds.paper import PaperClassification
from regal_core.kinds.protocol import TaskKind
from regal_core.kinds.several import Several
from regal_core.kinds.spans import SpanLabelling
from regal_core.labels import unknown

_FOR_USERS = [Classification(), Multilabel(), SpanLabelling(), Answering()]
KINDS = {kind.name: kind for kind in [*_FOR_USERS, PaperClassification(), Several([])]}


def find_kind(kind: str | TaskKind) -> TaskKind:
    if isinstance(kind, TaskKind):
        return kind
    named = {item.name: item for item in _FOR_USERS}
    if kind not in named:
        raise RegalError(unknown("kind", kind, named))
    return named[kind]
