"""`regal rules`: a project's rules as text."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from regal_backend.cli import options
from regal_backend.cli.outputs import check_output_paths
from regal_backend.cli.terminal import progress_bars, remark

if TYPE_CHECKING:
    from regal_backend.review.team_rules import TeamRules

app = Typer(
    help="List, add, check, import and export rules.", no_args_is_help=True, rich_markup_mode=None
)

Files = Annotated[
    list[Path], Argument(metavar="FILE…", help=".rules files, .tal programs or dictionaries.")
]


@app.command("list")
def list_rules(project: options.ProjectId, as_json: options.AsJson = False) -> None:
    """Show each rule with its verdict, author and date, and who disagrees."""
    from regal_core.rules.rule import disputes, settle
    from regal_core.rules.rules_file import header

    found = _team(project).rule_set()
    disputed = disputes(found.rules)
    entries = [
        *((source.stamp, header(source), None) for source in found.sources),
        *((rule.stamp, str(rule), rule) for rule in settle(found.rules)),
    ]
    if as_json:
        listed = [
            {
                "query": rule.text,
                "label": rule.vote,
                "verdict": rule.verdict,
                "author": stamp.author,
                "date": stamp.date and stamp.date.isoformat(),
                "dispute": disputed.get(rule),
            }
            for stamp, _, rule in entries
            if rule
        ]
        print(json.dumps(listed, ensure_ascii=False))
        return
    width = max((len(stamp.author) for stamp, _, _ in entries), default=0)
    for stamp, text, rule in entries:
        dispute = f"    ({disputed[rule]})" if rule in disputed else ""
        print(f"{stamp.date:%Y-%m-%d}  {stamp.author:<{width}}  {text}{dispute}")
    if not entries:
        remark("The project has no rules yet.")


@app.command()
def add(
    rules: Annotated[list[str], Argument(metavar="RULE…", help='Each as "query => label".')],
    project: options.ProjectId,
    dry_run: options.DryRun = False,
) -> None:
    """Add rules to a project, or change your verdict with reject: or always:."""
    from regal_core.rules.rules_file import parse_rule_set

    team = _team(project)
    found = parse_rule_set("\n".join(rules), team.labels, "RULE", [Path()], team.sources())
    team.add(found, print, dry_run)


@app.command("import")
def import_rules(files: Files, project: options.ProjectId, dry_run: options.DryRun = False) -> None:
    """Add what files hold to a project, with their authors and dates. Safe to repeat."""
    from regal_core.rules.rules_file import RuleSet, read_rule_set

    team = _team(project)
    found = (read_rule_set(path, team.labels, team.sources()) for path in files)
    team.add(RuleSet.join(found), print, dry_run)


@app.command()
def export(
    project: options.ProjectId,
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default, standard output.")
    ] = None,
) -> None:
    """Write every verdict, dictionary and program of a project as one .rules file."""
    from regal_core.files import write_text

    if output:
        check_output_paths([output])
    text = _team(project).rule_set().text()
    if output:
        write_text(output, text)
    else:
        print(text, end="")


@app.command()
def check(
    files: Files,
    data: Annotated[Path | None, Option(help="Also run the rules on this file's texts.")] = None,
    labels: options.Labels = None,
    text_column: options.TextColumn = None,
) -> None:
    """Check files of rules. With --data, count each rule's matches."""
    from regal_backend.cli.files import documents_of
    from regal_core.corpus.readers import read_table
    from regal_core.labels import distinct_labels
    from regal_core.rules.library import Library
    from regal_core.rules.rules_file import RuleSet, check_source, read_rule_set
    from regal_core.rules.screening import screen

    given = distinct_labels(labels.split(",")) if labels else None
    sets = [read_rule_set(path, given) for path in files]
    for path, own in zip(files, sets, strict=True):
        for source in own.defined:
            check_source(source, Library(own.defined, [path.parent]))
    found = RuleSet.join(sets)
    if data:
        with progress_bars() as progress:
            corpus = read_table(data, text_column).corpus(text_column)
            matcher = documents_of(corpus, progress).matcher
            # A rule may be meant for spans, where it needs no label.
            screened = screen(
                found.rules,
                matcher,
                given or [],
                may_add_labels=not given,
                needs_places=any(rule.is_open for rule in found.rules),
            )
        for rule in screened.rules:
            print(f"{len(matcher.rows(rule.query)):>8,}  {rule}")
        for line in screened.remarks():
            remark(line)
        if screened.set_aside:
            raise Exit(2)
    remark(
        f"No mistakes. Rules: {len(found.rules):,}. "
        f"Dictionaries and programs: {len(found.sources):,}."
    )


def _team(project: int) -> TeamRules:
    from regal_backend.review.team_rules import TeamRules
    from regal_backend.settings import Settings

    return TeamRules(Settings.load(), project)
