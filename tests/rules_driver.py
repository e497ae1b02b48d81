"""Drives a rules project as its reviewers and the backend do, on a real or a fake Label Studio."""

import shutil
from dataclasses import replace

from regal_backend.review.imports import news_to
from regal_backend.review.project_setup import create_rules_project, find_rules_project
from regal_backend.review.rules_project import RulesProject
from regal_backend.review.seeding import import_seeds
from regal_backend.store import kept
from regal_backend.studio.client import Project
from regal_core.corpus.corpus import Corpus
from regal_core.kinds.protocol import Contradiction
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import parse_rule, settle
from regal_core.rules.rules_file import parse_rule_set
from regal_core.rules.screening import screen
from regal_core.suggest.proposer import Suggestion
from support import answer, classification_config

LABELS = ["A", "B"]
TEXTS = ["an email about my order", "the van is late", "a goal in the match"]


class RulesDriver:
    """Runs the review steps of a round, with fixed suggestions in place of a model's."""

    def __init__(self, studio, model_dir, labels=LABELS):
        self.studio, self.labels = studio, labels
        fields = {"title": "Lifecycle", "label_config": classification_config(labels)}
        self.parent = Project(studio.post("api/projects/", fields))
        self.kept = kept(model_dir, self.parent.uid)
        self.matcher = Matcher(Corpus(TEXTS))
        self.highlighted, self.extra_seeds, self.candidates, self.contradicted = [], [], [], []
        self.messages = []
        self.restart()

    def restart(self):
        found = find_rules_project(self.studio, self.parent, None)
        self.holder = found or create_rules_project(self.studio, self.parent)
        self.project = RulesProject(self.studio, self.holder)

    def delete_backup(self):
        shutil.rmtree(self.kept.folder, ignore_errors=True)

    def run_round(self):
        """Return the rules that a model would be trained on, as sorted lines."""
        project, labels, matcher = self.project, self.labels, self.matcher
        review = project.read_and_back_up(labels, self.kept, self.highlighted, self.messages.append)
        project.tidy(review, labels)
        seeds, notes = review.filter_seeds(self.extra_seeds)
        self.messages += notes
        rules = settle(seeds + review.rules)
        project.show_previews(review, matcher, labels, lambda r: screen(r, matcher, labels), False)
        excluded = {*rules, *review.passed_over}
        queue = [
            Suggestion(rule, matcher.rows(rule.query), 0.9, 1, 1.0)
            for rule in self.candidates
            if rule not in excluded
        ]
        project.offer(review, queue, matcher, labels, False)
        doubted = [rule for rule in rules if rule.verdict == "accept" and rule in self.contradicted]
        screened = screen(doubted, matcher, labels)
        contradictions = [Contradiction(rule, 0, 9) for rule in screened.rules]
        project.question(review, contradictions, labels, screened.written_rules)
        return [str(rule) for rule in rules]

    def connect(self, text):
        """What `regal connect --rules` does, in a process of its own."""
        project, seeds = RulesProject(self.studio, self.holder), parse_rule_set(text, self.labels)
        import_seeds(project, self.kept, seeds, self.labels, self.messages.append)

    def import_rules(self, text):
        """What `regal rules add` and `regal rules import` do."""
        project = RulesProject(self.studio, self.holder)
        new = news_to(project.read(self.labels), parse_rule_set(text, self.labels))
        project.add_imported(new, self.labels)

    def highlight(self, line, stamp):
        self.highlighted.append(replace(parse_rule(line, self.labels), stamp=stamp))

    def list_cards(self, kind=None, *, waiting=False):
        params = {"project": self.holder.id, "fields": "all", "page_size": 100}
        tasks = sorted(self.studio.get("api/tasks/", **params)["tasks"], key=lambda t: t["id"])
        return [
            task
            for task in tasks
            if kind in (None, task["data"]["kind"])
            if not waiting or all(item["was_cancelled"] for item in task["annotations"])
        ]

    def submit(self, card, verdict, text=None, label="A", studio=None):
        """Return the id of the new annotation. With no `text`, the box is left as it opens."""
        result = answer(verdict, card["data"]["rule"] if text is None else text, label)
        path = f"api/tasks/{card['id']}/annotations/"
        return (studio or self.studio).post(path, {"result": result})["id"]

    def write(self, text, label="A", verdict="Accept", studio=None):
        return self.submit(self.list_cards("blank", waiting=True)[0], verdict, text, label, studio)

    def update(self, annotation_id, verdict, text, label="A", studio=None):
        body = {"result": answer(verdict, text, label)}
        (studio or self.studio).request("PATCH", f"api/annotations/{annotation_id}/", body=body)

    def delete_annotation(self, annotation_id):
        self.studio.delete(f"api/annotations/{annotation_id}/")

    def delete_card(self, card):
        self.studio.delete(f"api/tasks/{card['id']}/")

    def convert_predictions(self, cards):
        """Data Manager's "Create annotations from predictions"."""
        params = {"id": "predictions_to_annotations", "project": self.holder.id}
        body = {"selectedItems": {"all": False, "included": [card["id"] for card in cards]}}
        self.studio.request("POST", "api/dm/actions", params=params, body=body)
