import pytest

from regal_backend.resources import LABEL_CONFIGS
from regal_backend.studio.label_config import ConfigError, parse_config
from regal_backend.studio.task_text import TextError, field_texts, task_text

OPTIONS = '<Choice value="Good" alias="g"/><Choice value="Bad"/>'


def view(shown='<Text name="t" value="$text"/>', attributes="", options=OPTIONS):
    return f'<View>{shown}<Choices name="c" toName="t" {attributes}>{options}</Choices></View>'


@pytest.mark.parametrize(
    ("shown", "data", "text"),
    [
        ('<Text name="t" value="$review"/>', {"review": "fine", "text": "no"}, "fine"),
        ('<Text name="t" value="$review"/>', {"$undefined$": "fine"}, "fine"),
        ('<Text name="t" value="$mail.body"/>', {"mail": {"body": "fine"}}, "fine"),
        ('<Text name="t" value="$a"/>', {"a": None}, ""),
        ('<Text name="t" value="$a"/>', {"a": 42}, "42"),
        ('<Header value="Re: $s"/><Text name="t" value="$b"/>', {"s": "Hi", "b": "x"}, "Hi\n\nx"),
        ('<HyperText name="t" value="$a"/>', {"a": "<p>a&amp;<b>b</b><script>x</script>"}, "a&b"),
        ('<Paragraphs name="t" value="$a"/>', {"a": [{"text": "x"}, {"text": "y"}]}, "x\ny"),
        ('<Text name="t">$a</Text>', {"a": "fine"}, "fine"),
        ('<Markdown value="$a"/><Text name="t" value="Topic?"/>', {"a": "# Hi"}, "# Hi"),
        ('<Text name="t" value="$a" encoding="base64"/>', {"a": "Y2Fm6Q"}, "café"),
        ('<Text name="t" value="$a" encoding="base64unicode"/>', {"a": "Y2Fmw6k="}, "café"),
        ('<HyperText name="t" value="$a" encoding="base64"/>', {"a": "PGI+eDwvYj4="}, "x"),
        ('<Text name="t" value="$a" valueType="url"/>', {"a": "/data/x"}, "/DATA/X"),
    ],
)
def test_the_text_is_what_the_annotator_reads(shown, data, text):
    config = parse_config(view(shown))
    assert task_text(field_texts(data, config, fetch=str.upper), config) == text


def test_results_hold_the_alias_and_rules_use_the_name():
    [control] = parse_config(view()).controls
    assert control.labels == ["Good", "Bad"]
    assert control.results("Good", "", "id")[0]["value"] == {"choices": ["g"]}
    assert control.annotation(["g"]) == "Good"


def test_a_label_that_left_the_config_is_neither_learned_nor_predicted():
    [control] = parse_config(view()).controls
    assert control.find_error(["Ugly"]) == 'control "c" has no label "Ugly"'
    assert control.results("Ugly", "", "id") == []


def test_controls_that_share_labels_are_told_apart_and_one_can_be_chosen():
    other = f'<Text name="t" value="$text"/><Choices name="first" toName="t">{OPTIONS}</Choices>'
    assert parse_config(view(other)).labels == [
        "first > Good",
        "first > Bad",
        "c > Good",
        "c > Bad",
    ]
    assert parse_config(view(other), "c").labels == ["Good", "Bad"]


@pytest.mark.parametrize(
    ("name", "kind", "label"),
    [
        ("classification", "classification", "Negative"),
        ("multilabel", "multilabel", "Speed"),
        ("taxonomy", "multilabel", "Opinion > Design"),
        ("spans", "spans", "Tool"),
        ("aspects", "spans", "Aspect > neutral"),
        ("answers", "answers", "Answer"),
    ],
)
def test_each_template_is_read_as_its_kind(name, kind, label):
    config = parse_config((LABEL_CONFIGS / f"{name}.xml").read_text())
    assert ([c.kind for c in config.controls], config.labels[-1], config.left_out) == (
        [kind],
        label,
        (),
    )


@pytest.mark.parametrize(
    ("above", "label", "option", "question"),
    [
        ('<Header value="When is it due?"/>', "Answer", None, "When is it due?"),
        ('<Header value="Can you mark the drugs?"/>', "Drug", None, None),
        ("", "Date", "When?", "When?"),
    ],
)
def test_a_fixed_question(above, label, option, question):
    labels = f'<Labels name="l" toName="t"><Label value="{label}"/></Labels>'
    config = parse_config(f'<View>{above}{labels}<Text name="t" value="$t"/></View>', None, option)
    assert config.controls[0].question == question


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("<View>", "not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><View>&b;</View>', "not valid XML"),
        (
            '<View><Text name="t" value="$t"/><Labels name="l" toName="t"/></View>',
            "must list its labels",
        ),
        ('<View><Text name="t" value="$t"/></View>', "no Choices"),
        (view(attributes='perRegion="true"'), "regions"),
        (view('<Image name="t" value="$image"/>'), "not a Text"),
        (view('<Text name="t" value="$a" resolver="csv|column=text"/>'), "resolver"),
        (view(options='<Choice value="$a"/><Choice value="$b"/>'), "must list its labels"),
        (view(attributes='value="$options"'), "must list its labels"),
        (view(attributes='labeling="true"').replace("Choices", "Taxonomy"), "marks spans"),
        (view(attributes='apiUrl="/tree"').replace("Choices", "Taxonomy"), "must list its"),
        (f'<View><Repeater on="$items">{view()}</Repeater></View>', "inside a Repeater"),
        (view(options='<Choice value="Good"/>'), "at least two"),
        (view('<Text name="t" value="fixed"/>'), "No text tag shows task data"),
    ],
)
def test_a_config_that_cannot_be_served_says_why(config, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config(config)


def test_invalid_base64_is_not_a_text():
    config = parse_config(view('<Text name="t" value="$a" encoding="base64unicode"/>'))
    with pytest.raises(TextError, match="base64"):
        field_texts({"a": "/w=="}, config, str)


def build_multi_text_config(keys, labels):
    texts = "".join(
        f'<Text name="t{n or ""}" value="${key}"/>' for n, key in enumerate(keys.split())
    )
    options = "".join(f'<Choice value="{label}"/>' for label in labels.split(","))
    return view(texts, options=options)


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ("prompt respone resptwo respthree", "One,Two,Three"),
        ("text1 text2", "First is better,Second is better,Tie"),
        ("answer_a answer_b", "A,B"),
        ("summaryA summaryB", "Left,Right"),
        ("items[0] items[1]", "1,2"),
        ("human machine", "Human,Machine"),
    ],
)
def test_choice_between_texts_is_not_learned(keys, labels):
    with pytest.raises(ConfigError, match="several texts"):
        parse_config(build_multi_text_config(keys, labels))


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ("title body", "Left,Right"),
        ("subject body", "Tier 1,Tier 2"),
        ("question context", "Question,Complaint"),
        ("line1 line2", "Sports,Politics"),
        ("text", "$5,$10"),
    ],
)
def test_ordinary_choice_on_several_texts_is_learned(keys, labels):
    assert parse_config(build_multi_text_config(keys, labels)).labels == labels.split(",")


def test_parallel_texts_with_a_control_each_are_read_separately():
    first = f'<Text name="a" value="$answer1"/><Choices name="first" toName="a">{OPTIONS}</Choices>'
    xml = view(f'{first}<Text name="t" value="$answer2"/>')
    config = parse_config(xml)
    assert [config.own_text(control) for control in config.controls] == ["$answer1", "$answer2"]
    assert [field.key for field in parse_config(xml, "c").read] == ["answer2"]


def test_each_control_and_shown_value_that_is_left_out_is_named():
    others = """<Text name="t" value="$text"/><Table name="facts" value="$facts"/>
        <Relations><Relation value="of"/></Relations><Rating name="stars" toName="t"/>
        <Filter name="search" toName="c"/><Paragraphs name="turns" value="$turns"/>
        <ParagraphLabels name="slots" toName="turns"><Label value="City"/></ParagraphLabels>"""
    assert [line.partition(":")[0] for line in parse_config(view(others)).left_out] == [
        "Relations is not learned",
        'Rating "stars" is not learned',
        'ParagraphLabels "slots" is not learned',
        'Table "facts" is not read',
    ]


def test_preselected_choices_are_the_default_labels():
    options = '<Choice value="Good"/><Choice value="Absent" alias="x" selected="true"/>'
    assert parse_config(view(options=options)).default_labels == ["Absent"]


def test_relations_are_named_as_not_learned_even_without_their_tag():
    [sentence] = parse_config((LABEL_CONFIGS / "spans.xml").read_text()).describe_controls()
    assert sentence.endswith("Relations between its spans are not learned.")
