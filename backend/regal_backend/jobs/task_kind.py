"""The kind of task that a labeling config asks for."""

from regal_backend.studio.controls import Control, Marking
from regal_backend.studio.label_config import LabelConfig
from regal_core.corpus.task_fields import TextField
from regal_core.kinds import find_kind
from regal_core.kinds.answers import Answering, Question
from regal_core.kinds.protocol import TaskKind
from regal_core.kinds.several import Part, Several


def task_kind(config: LabelConfig) -> TaskKind:
    parts = [Part(c.name, _of_control(c), c.labels, config.own_text(c)) for c in config.controls]
    return Several(parts) if len(parts) > 1 else parts[0].task


def _of_control(control: Control) -> TaskKind:
    match control:
        case Marking(question=str(fixed)):
            return Answering(Question(fixed))
        case Marking(question=TextField(name=name)):
            return Answering(Question(field=name))
    return find_kind(control.kind)
