"""A conditional control is learned and predicted exactly where the editor shows it."""

import pytest

from regal_backend.studio.label_config import parse_config
from regal_backend.studio.results import select_visible

SOURCES = """
    <Choices name="topic" toName="text">
      <Choice value="Fault" alias="f"/><Choice value="Praise"/></Choices>
    <Taxonomy name="area" toName="text">
      <Choice value="Device"><Choice value="Screen" alias="s"/><Choice value="Case"/></Choice>
    </Taxonomy>"""
SELECTED = 'visibleWhen="choice-selected"'


def build_config(attributes, view_attributes=""):
    """The dependent control comes first, so that its position cannot matter."""
    return parse_config(
        f"""<View><Text name="text" value="$text"/><View {view_attributes}>
        <Choices name="urgent" toName="text" {attributes}>
          <Choice value="Yes"/><Choice value="No"/></Choices></View>{SOURCES}</View>"""
    )


@pytest.mark.parametrize(
    ("attributes", "view_attributes", "expected"),
    [
        (f'{SELECTED} whenTagName="topic" whenChoiceValue="Fault"', "", [True, False, False]),
        (f'{SELECTED} whenTagName="topic" whenChoiceValue="f"', "", [True, False, False]),
        (f'{SELECTED} whenTagName="topic" whenChoiceValue="f,Praise"', "", [True, True, False]),
        (f'{SELECTED} whenTagName="topic"', "", [True, True, False]),
        (f'{SELECTED} whenTagName="area" whenChoiceValue="Screen"', "", [False, True, True]),
        (f'{SELECTED} whenTagName="area" whenChoiceValue="Device"', "", [False, False, False]),
        (f'{SELECTED} whenChoiceValue="Praise"', "", [False, True, False]),
        ('whenChoiceValue="Praise"', "", [False, True, False]),
        ('whenTagName="topic" whenChoiceValue="f"', "", [True, False, False]),
        (
            'visibleWhen="choice-unselected" whenTagName="topic" whenChoiceValue="Fault"',
            "",
            [False, True, True],
        ),
        ("", SELECTED, [True, True, False]),
        (
            f'{SELECTED} whenTagName="area" whenChoiceValue="Screen"',
            f'{SELECTED} whenTagName="topic"',
            [False, True, False],
        ),
    ],
)
def test_control_is_shown_as_the_editor_decides(attributes, view_attributes, expected):
    config = build_config(attributes, view_attributes)
    annotated_values = [
        {"topic": ["f"], "area": ["Device > Case"]},
        {"topic": ["Praise"], "area": ["Device > s"]},
        {"area": ["Device > s"]},
    ]
    predicted_results = [
        {"topic": "Fault", "area": ["Device > Case"]},
        {"topic": "Praise", "area": ["Device > Screen"]},
        {"area": ["Device > Screen"]},
    ]
    assert [config.controls[0].is_visible(values) for values in annotated_values] == expected
    visible = [select_visible(config, {"urgent": "Yes"} | item) for item in predicted_results]
    assert ["urgent" in results for results in visible] == expected


def test_control_that_depends_on_an_unlearned_one_is_predicted():
    xml = f"""<View><Text name="text" value="$text"/>{SOURCES}
        <Choices name="urgent" toName="text" {SELECTED} whenTagName="topic">
          <Choice value="Yes"/><Choice value="No"/></Choices></View>"""
    assert select_visible(parse_config(xml, "urgent"), {"urgent": "Yes"}) == {"urgent": "Yes"}
