"""Reading a project's labeling config: which controls we predict, and where the text is."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from regal_backend.studio.config_tags import (
    VARIABLE,
    get_attribute,
    get_list_attribute,
    get_tag_type,
    get_value,
    is_enabled,
    is_repeated,
    walk_tags,
)
from regal_backend.studio.controls import Choosing, Control, Marking
from regal_backend.studio.shown_texts import (
    TEXT_TAGS,
    find_parallel_fields,
    find_unread_reason,
    is_choice_between_texts,
    parse_text_fields,
)
from regal_backend.studio.visibility import Condition, parse_conditions
from regal_core.corpus.annotations import EVIDENCE_CONTROL
from regal_core.corpus.task_fields import TextField
from regal_core.errors import RegalError
from regal_core.labels import PATH, check_label_count, label_key, narrowest

_LEARNED_TAGS = ("choices", "taxonomy", "labels")


class ConfigError(RegalError):
    """A labeling config that we cannot serve."""


class _UnusableError(Exception):
    """Why one control cannot be learned."""


@dataclass(frozen=True)
class LabelConfig:
    controls: tuple[Control, ...]
    fields: tuple[TextField, ...]
    """Every text that the annotator is shown, such as a subject and a body."""
    evidence: Marking | None = None
    left_out: tuple[str, ...] = ()
    """A sentence for each control that is not learned, and each shown value that is not read."""
    control_names: tuple[str, ...] = ()
    """Of every control, learned or not."""

    @property
    def labels(self) -> list[str]:
        return [label for control in self.controls for label in control.labels]

    @property
    def default_labels(self) -> list[str]:
        """The labels that the editor preselects."""
        return [
            label
            for control in self.controls
            if isinstance(control, Choosing)
            for label, path in control.stored.items()
            if path[-1] in control.preselected
        ]

    @cached_property
    def markings(self) -> list[Marking]:
        return [control for control in self.controls if isinstance(control, Marking)]

    @cached_property
    def read(self) -> list[TextField]:
        """Those that make up a task's text. A control with a field of its own reads that alone."""
        own_fields = [control.field for control in self.controls if control.field]
        if len(own_fields) < len(self.controls):
            return list(self.fields)
        return list(dict.fromkeys(own_fields))

    def own_text(self, control: Control) -> str | None:
        """The name of the field that the control reads, unless that is the task's whole text."""
        return control.field.name if control.field and self.read != [control.field] else None

    def describe_controls(self) -> list[str]:
        """Return a sentence for each learned control."""
        sentences = []
        for control in self.controls:
            labels = ", ".join(control.labels)
            sentence = f'"{control.name}" is learned as {control.kind}, with: {labels}.'
            if control.kind == "spans":
                # The editor can link spans even without a Relations tag, as for coreference.
                sentence += " Relations between its spans are not learned."
            sentences.append(sentence)
        return sentences


@lru_cache(maxsize=64)
def parse_config(xml: str, only: str | None = None, question: str | None = None) -> LabelConfig:
    try:
        return _Reader(ElementTree.fromstring(xml.strip()), question).config(only)
    except (ParseError, DefusedXmlException, RecursionError) as error:
        raise ConfigError(f"The labeling config is not valid XML: {error}.") from None


class _Reader:
    def __init__(self, root: Element, question: str | None):
        self._ancestors = dict(walk_tags(root))
        self._tags = list(self._ancestors)
        self._texts = {_get_name(t): t for t in self._tags if get_tag_type(t) in TEXT_TAGS}
        self._unread_reasons = {
            tag: reason
            for tag, ancestors in self._ancestors.items()
            if (reason := find_unread_reason(tag, ancestors))
        }
        self._shown_tags = [
            tag
            for tag in self._tags
            if tag not in self._unread_reasons
            and (get_tag_type(tag) == "header" or parse_text_fields(tag))
        ]
        fields = (field for tag in self._shown_tags for field in parse_text_fields(tag))
        self._fields = tuple(dict.fromkeys(fields))
        self._question = question

    def config(self, only: str | None) -> LabelConfig:
        control_tags = [tag for tag in self._tags if _is_control(tag)]
        controls, reasons, evidence = [], {}, None
        for tag in control_tags:
            try:
                control = self._parse_control(tag, only)
            except _UnusableError as error:
                reasons[tag] = f"{_describe_tag(tag)} is not learned: {error}."
                continue
            if control.name == EVIDENCE_CONTROL and isinstance(control, Marking):
                evidence = control
            else:
                controls.append(control)
        check_label_count(sum(len(control.stored) for control in controls))
        taken = {control.per_region for control in controls if isinstance(control, Marking)}
        left_out = [reason for tag, reason in reasons.items() if _get_name(tag) not in taken]
        if not controls:
            named = f' named "{only}"' if only else ""
            lack = f"The labeling config has no Choices, Taxonomy or Labels tag{named} to learn."
            raise ConfigError(" ".join([lack, *left_out]))
        left_out += [
            f"{_describe_tag(tag)} is not read: {reason}."
            for tag, reason in self._unread_reasons.items()
        ]
        if not self._fields:
            lack = 'No text tag shows task data. Give one a value such as "$text".'
            raise ConfigError(" ".join([lack, *left_out]))
        names = tuple(filter(None, map(_get_name, control_tags)))
        return LabelConfig(_told_apart(controls), self._fields, evidence, tuple(left_out), names)

    def _parse_control(self, tag: Element, only: str | None) -> Control:
        if get_tag_type(tag) not in _LEARNED_TAGS:
            raise _UnusableError("only Choices, Taxonomy and Labels tags are")
        if only and _get_name(tag) not in (only, EVIDENCE_CONTROL):
            raise _UnusableError(f'the extra param "control" is "{only}"')
        if is_repeated(self._ancestors[tag]):
            raise _UnusableError("it is inside a Repeater")
        target = self._get_target(tag)
        if target is not None and target in self._unread_reasons:
            reason = self._unread_reasons[target]
            raise _UnusableError(f"{_describe_tag(target)} is not read, because {reason}")
        return self._marking(tag) if get_tag_type(tag) == "labels" else self._choosing(tag)

    def _get_target(self, control: Element) -> Element | None:
        return self._texts.get(get_attribute(control, "toName"))

    def _parse_conditions(self, control: Element) -> tuple[Condition, ...]:
        return parse_conditions([*self._ancestors[control], control], self._tags)

    def _choosing(self, tag: Element) -> Choosing:
        if is_enabled(tag, "perRegion") or is_enabled(tag, "perItem"):
            raise _UnusableError("it labels regions, and only one choice for a span is learned")
        if is_enabled(tag, "labeling"):
            raise _UnusableError('with labeling="true" it marks spans, which needs a Labels tag')
        if self._get_target(tag) is None:
            raise _UnusableError("its toName is not a Text, HyperText or Paragraphs tag")
        is_taxonomy = get_tag_type(tag) == "taxonomy"
        is_nested = is_taxonomy or is_enabled(tag, "allowNested")
        most = int(limit) if (limit := get_attribute(tag, "maxUsages")).isdecimal() else None
        is_multiple = most != 1 if is_taxonomy else get_attribute(tag, "choice") == "multiple"
        stored = _options(tag, is_nested)
        if is_choice_between_texts(list(stored), self._shown_tags):
            raise _UnusableError("its choices refer to several texts, which REGAL cannot compare")
        if not is_multiple:
            stored = (
                {label: stored[label] for label in narrowest(list(stored))} if is_nested else stored
            )
            if len(stored) < 2:
                raise _UnusableError("it needs at least two Choice tags")
        return Choosing(
            name=_get_name(tag),
            to_name=get_attribute(tag, "toName"),
            kind="multilabel" if is_multiple else "classification",
            stored=stored,
            conditions=self._parse_conditions(tag),
            field=self._find_own_field(tag),
            tag=get_tag_type(tag),
            is_nested=is_nested,
            only_leaves=is_enabled(tag, "leafsOnly"),
            most=most or None,
            preselected=tuple(
                get_attribute(option, "alias") or get_value(option)
                for option in tag.iter()
                if is_enabled(option, "selected")
            ),
        )

    def _find_own_field(self, control: Element) -> TextField | None:
        """Return the control's text, if each of several parallel texts has its own control."""
        parallel = find_parallel_fields(self._fields)
        field_by_control = {
            tag: field
            for tag in self._tags
            if get_tag_type(tag) in ("choices", "taxonomy")
            and (target := self._get_target(tag)) is not None
            for field in parse_text_fields(target)
            if field in parallel
        }
        return field_by_control.get(control) if len(set(field_by_control.values())) > 1 else None

    def _marking(self, tag: Element) -> Marking:
        name, to_name, shown = _get_name(tag), get_attribute(tag, "toName"), self._get_target(tag)
        if (
            shown is None
            or get_tag_type(shown) != "text"
            or not VARIABLE.fullmatch(get_value(shown))
        ):
            raise _UnusableError('its toName must be a Text tag with a value such as "$text"')
        stored, [field] = _options(tag, is_nested=False), parse_text_fields(shown)
        control = Marking(name, to_name, "spans", stored, self._parse_conditions(tag), field)
        if name == EVIDENCE_CONTROL:
            return control
        if len(stored) == 1 and (question := self._question or self._find_question(tag, field)):
            return replace(control, kind="answers", question=question)
        for other in self._tags:
            if _is_span_choice(other, to_name):
                when = self._when_labels(other) or stored
                under = {
                    label + PATH + choice: (*stored[label], *value)
                    for label in stored
                    for choice, value in _options(other, is_nested=False).items()
                    if label in when
                }
                if under:
                    return replace(control, stored=stored | under, per_region=_get_name(other))
        return control

    def _when_labels(self, tag: Element) -> list[str]:
        return get_list_attribute(tag, "whenLabelValue") or [
            name
            for view in self._ancestors[tag]
            for name in get_list_attribute(view, "whenLabelValue")
        ]

    def _find_question(self, labels: Element, passage: TextField) -> str | TextField | None:
        """A text named as a question. Or, beside a label for answers, one that ends like one."""
        names = f"{_get_name(labels)} {' '.join(_options(labels, is_nested=False))}"
        shown = [tag for tag in self._tags if get_tag_type(tag) in ("text", "header")]
        for tag in shown:
            for field in parse_text_fields(tag):
                is_question = "question" in f"{_get_name(tag)} {field.key}".lower()
                if is_question and field != passage and field in self._fields:
                    return field
        before = self._tags[: self._tags.index(labels)]
        # The nearest above it, since each of several controls may have its own.
        for tag in [*reversed(before), *self._tags] if "answer" in names.lower() else ():
            text = get_value(tag).strip()
            if tag in shown and text.endswith(("?", "？", "؟")) and not VARIABLE.search(text):
                return text
        return None


def _told_apart(controls: Sequence[Control]) -> tuple[Control, ...]:
    """A rule names only a label, so where controls share one, theirs go under their own names."""
    uses = Counter(key for control in controls for key in {*map(label_key, control.labels)})
    return tuple(
        replace(item, stored={item.name + PATH + k: path for k, path in item.stored.items()})
        if any(uses[label_key(label)] > 1 for label in item.labels)
        else item
        for item in controls
    )


def _get_name(tag: Element) -> str:
    return get_attribute(tag, "name")


def _describe_tag(tag: Element) -> str:
    name = _get_name(tag) or get_attribute(tag, "value")
    return f'{tag.tag} "{name}"' if name else tag.tag


def _is_control(tag: Element) -> bool:
    """Tell whether annotators can answer with `tag`. A Filter only searches another control."""
    has_target = bool(get_attribute(tag, "toName")) and get_tag_type(tag) != "filter"
    return has_target or get_tag_type(tag) in (*_LEARNED_TAGS, "relations")


def _is_span_choice(tag: Element, to_name: str) -> bool:
    """Tell whether `tag` offers one choice, from a flat and fixed list, for each span."""
    return (
        get_tag_type(tag) == "choices"
        and is_enabled(tag, "perRegion")
        and get_attribute(tag, "toName") == to_name
        and get_attribute(tag, "choice") != "multiple"
        and not is_enabled(tag, "allowNested")
        and _has_fixed_options(tag)
    )


def _has_fixed_options(control: Element) -> bool:
    options = [tag for tag in control.iter() if get_tag_type(tag) in ("choice", "label")]
    # A price such as "$5" is not a reference to task data.
    is_dynamic = any(
        not key[0].isdecimal()
        for tag in (control, *options)
        for key in VARIABLE.findall(get_value(tag))
    )
    return any(map(get_value, options)) and not is_dynamic and not get_attribute(control, "apiUrl")


def _options(control: Element, is_nested: bool) -> dict[str, tuple[str, ...]]:
    def under(
        tag: Element, names: tuple[str, ...], path: tuple[str, ...]
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        for child in tag:
            value = get_value(child)
            if get_tag_type(child) in ("choice", "label") and value:
                own = (*names, value), (*path, get_attribute(child, "alias") or value)
                yield PATH.join(own[0]), own[1]
                yield from under(child, *(own if is_nested else ((), ())))
            else:
                yield from under(child, names, path)

    if not _has_fixed_options(control):
        raise _UnusableError(
            "it must list its labels in the config, and not take them from elsewhere"
        )
    return dict(under(control, (), ()))
