"""A seeded state machine: random actions on a rules project, checked against a simple model."""

from collections import Counter
from dataclasses import dataclass
from itertools import count
from random import Random

from regal_core.rules.rule import parse_rule
from regal_core.rules.source import Stamp

DICTIONARY, PROGRAM = "dictionary: vehicles\nvan", 'late() <- "is", "late".'
QUERIES = {
    "email": ["email"],
    "email AND NOT order": ["email AND NOT order"],
    "email, van": ["email", "van"],
    "van": ["van"],
    "goal": ["goal"],
    "seeded": ["seeded"],
    "marked": ["marked"],
    "extra": ["extra"],
    DICTIONARY: ["dict:vehicles"],
    PROGRAM: ["program:late"],
    "depot AND (": [],
}
"""By the text of a box, the queries of the rules that it holds."""
PREFIXES = {"Accept": "", "Reject": "reject: ", "Always right": "always: "}


@dataclass
class Verdict:
    value: str
    time: int
    annotation_ids: set[int]


class ExpectedRules:
    """What docs/rules.md promises, kept as a table that each action changes in place."""

    def __init__(self):
        self.verdicts, self.judged = {}, set()
        self.creation_times, self.clock = {}, count()

    def submit(self, annotation_ids, user, value, held, shown=()):
        time = next(self.clock)
        created = self.creation_times.setdefault(annotation_ids[0], time)
        self.judged |= {*held, *shown}
        for query in shown:
            if (user, query) in self.verdicts and self.verdicts[user, query].time <= created:
                del self.verdicts[user, query]
        for query in held:
            self.verdicts.pop((user, query), None)
            if value != "Unsure":
                self.verdicts[user, query] = Verdict(value, time, set(annotation_ids))

    def delete(self, annotation_id):
        pairs = self.verdicts.items()
        self.verdicts = {key: v for key, v in pairs if annotation_id not in v.annotation_ids}

    def list_queries(self, annotation_id):
        pairs = self.verdicts.items()
        return {query for (_, query), v in pairs if annotation_id in v.annotation_ids}

    def list_rules(self):
        by_query = {}
        for (_, query), verdict in sorted(self.verdicts.items(), key=lambda pair: pair[1].time):
            by_query.setdefault(query, []).append(verdict.value)
        # The seed in the extra params is the oldest verdict on its rule, until that is withdrawn.
        if "extra" in by_query or "extra" not in self.judged:
            by_query.setdefault("extra", []).insert(0, "Accept")
        lines = []
        for query, values in by_query.items():
            margin = len(values) - 2 * values.count("Reject")
            majority = [v for v in values if margin == 0 or (v == "Reject") == (margin < 0)]
            lines.append(f"{PREFIXES[majority[-1]]}{query} => A")
        return sorted(lines)


class RulesStateMachine:
    """`studios` has a client for each user by email, with the backend's own user first."""

    def __init__(self, driver, studios, get_time, seed):
        self.driver, self.studios, self.get_time = driver, studios, get_time
        self.owner, self.random = next(iter(studios)), Random(seed)
        self.expected, self.log, self.contents = ExpectedRules(), [], {}
        self.detached_origins, self.is_synchronized = set(), False
        driver.extra_seeds = [parse_rule("extra => A")]
        driver.candidates = [parse_rule(f"{word} => A") for word in ("goal", "van")]
        driver.contradicted = [parse_rule(f"{word} => A") for word in ("email", "extra", "seeded")]

    def run(self, step_count):
        weights = {
            self.write_rule: 5,
            self.submit_card: 8,
            self.update_annotation: 5,
            self.delete_annotation: 5,
            self.delete_card: 3,
            self.skip_card: 1,
            self.convert_prediction: 1,
            self.connect: 2,
            self.highlight: 1,
            self.add_rule: 2,
            self.restart: 1,
            self.lose_backup: 1,
            self.lose_project: 1,
        }
        self.run_round()
        for action in self.random.choices(list(weights), list(weights.values()), k=step_count):
            self.log.append(action.__name__)
            action()
            # Otherwise the backend is down, or busy.
            if self.random.random() < 0.7:
                self.run_round()
        self.run_round()

    def run_round(self):
        self.log.append("run_round")
        rules = self.driver.run_round()
        self.cards, self.is_synchronized = self.driver.list_cards(), True
        self._register_new_annotations()
        self._detach_previews()
        assert rules == self.expected.list_rules(), self.log
        self._check_cards()

    def write_rule(self):
        if blanks := self.driver.list_cards("blank", waiting=True):
            self._submit(blanks[0], self.random.choice(list(QUERIES)))

    def submit_card(self):
        """Any card may be open in a browser tab, also one that has been closed since."""
        self._synchronize()
        cards = [card for card in self.cards if card["data"]["kind"] != "blank"]
        waiting = [card for card in cards if not card["annotations"]]
        if cards := waiting if waiting and self.random.random() < 0.8 else cards:
            card = self.random.choice(cards)
            self._submit(card, self._choose_text(card["data"]["rule"]))

    def update_annotation(self):
        if found := self._choose_annotation():
            card, annotation = found
            texts = [r["value"]["text"][0] for r in annotation["result"] if "text" in r["value"]]
            self._submit(card, self._choose_text(next(iter(texts), "van")), annotation["id"])

    def delete_annotation(self):
        if found := self._choose_annotation():
            self.log.append((found[0]["id"], found[1]["id"]))
            self.driver.delete_annotation(found[1]["id"])
            self.expected.delete(found[1]["id"])
            self.is_synchronized = False

    def delete_card(self):
        self._synchronize()
        card = self.random.choice(self.cards)
        self.log.append(card["id"])
        self.driver.delete_card(card)
        for annotation in card["annotations"]:
            self.expected.delete(annotation["id"])
        self.is_synchronized = False

    def skip_card(self):
        if cards := self.driver.list_cards(waiting=True):
            path = f"api/tasks/{self.random.choice(cards)['id']}/annotations/"
            self.driver.studio.post(path, {"result": [], "was_cancelled": True})
            self.is_synchronized = False

    def convert_prediction(self):
        self._synchronize()
        self.driver.convert_predictions([self.random.choice(self.cards)])
        self.is_synchronized = False

    def connect(self):
        self._synchronize()
        self.driver.connect("seeded => A")
        if "seeded" not in self.expected.judged:
            self._expect_import("seeded", self.owner, "Accept")

    def highlight(self):
        self._synchronize()
        user = self.random.choice(list(self.studios))
        self.driver.highlight("marked => A", Stamp(user, self.get_time()))
        if "marked" not in self.expected.judged:
            self._expect_import("marked", user, "Accept")

    def add_rule(self):
        self._synchronize()
        query = self.random.choice(["email", "seeded", "marked"])
        value = self.random.choice(list(PREFIXES))
        self.log.append((query, value))
        self.driver.import_rules(f"{PREFIXES[value]}{query} => A")
        if f"{PREFIXES[value]}{query} => A" not in self.expected.list_rules():
            self._expect_import(query, self.owner, value)

    def restart(self):
        self.driver.restart()

    def lose_backup(self):
        self._synchronize()
        self.driver.delete_backup()
        self.driver.restart()
        self.run_round()

    def lose_project(self):
        self._synchronize()
        # A source is restored on a card of its own, apart from its rule. Another test covers that.
        if any(":" in query for _, query in self.expected.verdicts):
            return
        suffix = self.random.choice(["", "tasks/"])
        self.driver.studio.delete(f"api/projects/{self.driver.holder.id}/{suffix}")
        self.driver.restart()
        self.expected.creation_times.clear()
        self.detached_origins.clear()
        for verdict in self.expected.verdicts.values():
            verdict.annotation_ids = {None}
        self.run_round()

    def _synchronize(self):
        """An annotation that is deleted before any round has read it leaves no trace."""
        if not self.is_synchronized:
            self.run_round()

    def _choose_text(self, current_text):
        return current_text if self.random.random() < 0.7 else self.random.choice(list(QUERIES))

    def _choose_annotation(self):
        self._synchronize()
        pairs = [(card, item) for card in self.cards for item in card["annotations"]]
        pairs = [(card, item) for card, item in pairs if not item["was_cancelled"]]
        return self.random.choice(pairs) if pairs else None

    def _submit(self, card, text, annotation_id=None):
        user = self.random.choices(list(self.studios), [3, 1])[0]
        values = ["Accept", "Accept", "Unsure", "Always right", "Reject"]
        # A rejected source has no definition, so its rule cannot be listed.
        value = self.random.choice(values[:-1] if text in (DICTIONARY, PROGRAM) else values)
        linked_ids = self._find_confirmed_ids(card, user, value, text, annotation_id)
        if annotation_id:
            self.driver.update(annotation_id, value, text, studio=self.studios[user])
            self.expected.delete(annotation_id)
        else:
            annotation_id = self.driver.submit(card, value, text, studio=self.studios[user])
        self.log.append((card["id"], card["data"]["kind"], annotation_id, user, value, text))
        self.contents[annotation_id] = value, text
        shown = QUERIES.get(card["data"]["rule"], [])
        self.expected.submit([annotation_id, *linked_ids], user, value, QUERIES[text], shown)
        self.is_synchronized = False

    def _find_confirmed_ids(self, card, user, value, text, annotation_id):
        data = card["data"]
        is_unchanged = (data["kind"], data["verdict"], data["rule"]) == ("preview", value, text)
        if not is_unchanged or data["origin"] in self.detached_origins:
            return []
        origin_id = _get_origin_id(card)
        is_author = card["meta"]["regal"]["origin_author"] == user
        return [origin_id] if is_author and origin_id != annotation_id else []

    def _expect_import(self, query, user, value):
        self.expected.submit([None], user, value, [query])
        self.run_round()

    def _register_new_annotations(self):
        """Give the model the ids of the annotations that the backend and the commands created."""
        for card in self.cards:
            for annotation in card["annotations"]:
                self.expected.creation_times.setdefault(annotation["id"], next(self.expected.clock))
        for (user, query), verdict in self.expected.verdicts.items():
            if None in verdict.annotation_ids:
                [*_, card] = (
                    card
                    for card in self.cards
                    if card["data"]["kind"] == "imported" and card["data"]["query"] == query
                    if (card["data"]["author"] or self.owner) == user
                )
                verdict.annotation_ids = {card["annotations"][0]["id"]}

    def _detach_previews(self):
        """A preview stays linked to what it shows until a round finds that withdrawn."""
        for card in (card for card in self.cards if _is_kind(card, "preview")):
            data, origin_id = card["data"], _get_origin_id(card)
            is_unchanged = self.contents.get(origin_id) == (data["verdict"], data["rule"])
            holders = [verdict.annotation_ids for verdict in self.expected.verdicts.values()]
            is_confirmed = any({origin_id, item["id"]} in holders for item in card["annotations"])
            is_intact = holders.count({origin_id}) == len(QUERIES[data["rule"]])
            if not (is_unchanged and (is_intact or is_confirmed)):
                self.detached_origins.add(data["origin"])

    def _check_cards(self):
        suggested = Counter(c["data"]["rule"] for c in self.cards if _is_kind(c, "suggestion"))
        assert max(suggested.values(), default=1) == 1, self.log
        for card in self.cards:
            data = card["data"]
            annotations = [item for item in card["annotations"] if not item["was_cancelled"]]
            queries = {q for item in annotations for q in self.expected.list_queries(item["id"])}
            context = (card, self.log)
            if annotations:
                listed = {q for q in self.expected.judged if f": {q} → A" in data["decision"]}
                is_in_effect = data["decision"].startswith((*PREFIXES, "Disputed"))
                assert (listed if is_in_effect else set()) == queries, context
                assert is_in_effect or data["title"] == data["decision"], context
            elif _is_kind(card, "blank"):
                assert (data["title"], data["decision"]) == ("Write a rule", ""), context
            elif _is_kind(card, "preview"):
                origin_id = _get_origin_id(card)
                assert self.expected.list_queries(origin_id) == {*QUERIES[data["rule"]]}, context
            elif _is_kind(card, "suggestion"):
                assert data["rule"] not in self.expected.judged, context
            else:
                assert not _is_kind(card, "imported"), context


def _is_kind(card, kind):
    return card["data"]["kind"] == kind


def _get_origin_id(card):
    return int(card["data"]["origin"].partition(":")[0])
