"""What REGAL is compared with. IWS and Snuba follow their descriptions in the REGAL paper."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from regal_core.assess.labelled_set import LabelledSet
from regal_core.assess.metrics import class_numbers
from regal_core.denoise.denoisers import SnorkelLabelModel, denoise
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix
from regal_core.documents import Documents
from regal_core.learn.head import ACCEPTED_ABOVE


class Baselines:
    """Each method returns predicted classes for the scored rows."""

    def __init__(self, data: LabelledSet, documents: Documents):
        self.data, self.documents = data, documents
        self.truth, self.classes = class_numbers(data.train_truth, data.labels), len(data.labels)

    @cached_property
    def tfidf(self):
        chinese = {} if self.documents.is_english else {"analyzer": "char", "ngram_range": (1, 2)}
        vectorizer = TfidfVectorizer(min_df=2, sublinear_tf=True, **chinese)
        train = vectorizer.fit_transform(self.data.train.texts)
        return train, vectorizer.transform(self.data.scored.texts)

    @cached_property
    def words(self):
        """Documents by words, for the methods whose rules are single words."""
        vectorizer = CountVectorizer(binary=True, min_df=10, max_df=0.3, max_features=5000)
        return sparse.csc_array(vectorizer.fit_transform(self.data.train.texts).astype(np.float32))

    @cached_property
    def word_precisions(self):
        return (self.words.T @ np.eye(self.classes)[self.truth]) / self.words.sum(axis=0)[:, None]

    @cached_property
    def word_features(self):
        found = TruncatedSVD(150, n_iter=2, random_state=0).fit_transform(self.words.T)
        return found / np.linalg.norm(found, axis=1, keepdims=True)

    def rule_matrix(self, rules):
        accepted = [rule for rule in rules if rule.accepted]
        return LabelMatrix.build(self.documents.matcher, accepted, {}, self.data.labels)

    def snorkel_tfidf(self, matrix: LabelMatrix):
        soft = denoise(matrix, SnorkelLabelModel())
        covered = np.flatnonzero(soft.any(axis=1))
        train, scored = self.tfidf
        model = LogisticRegression(C=10, max_iter=40, class_weight="balanced")
        return model.fit(train[covered], soft[covered].argmax(axis=1)).predict(scored)

    def active_learning(self, count: int, seed: int, batch: int = 20):
        """Logistic regression on the same pooled states, asking about the smallest margins."""
        space, features = self.documents.features
        content = self.data.scored.without(self.documents.boilerplate)
        scored = space.transform(content.index, self.documents.cache.vectors(content)).pooled
        order = np.random.default_rng(seed).permutation(len(self.truth))
        # The first batch is random, and runs on until it has two classes.
        second_class = np.flatnonzero(self.truth[order] != self.truth[order[0]])[0]
        asked = order[: max(batch, second_class + 1)]
        while True:
            model = LogisticRegression(C=30, class_weight="balanced")
            model.fit(features.pooled[asked], self.truth[asked])
            if len(asked) >= count:
                return model.predict(scored)
            second, best = np.sort(model.predict_proba(features.pooled), axis=1)[:, -2:].T
            best[asked] = np.inf
            asked = np.append(asked, np.argsort(best - second)[: min(batch, count - len(asked))])

    def iws(self, questions: int, seed: int):
        """Two classes only. Returns the predictions, and the precision of each accepted rule.

        Small networks estimate from a rule's matches whether it would be accepted, and the next
        question is the one that the straddle rule finds most uncertain near the boundary.
        """
        torch.manual_seed(seed)
        features = torch.tensor(np.vstack([self.word_features, -self.word_features])).float()
        precisions = self.word_precisions.T.ravel()
        seeds = self.rule_matrix(self.data.seeds)
        # The words whose matches are most like a seed's stand for the seeds.
        overlap = (self.words.T @ seeds.matches).toarray() ** 2 / self.words.sum(axis=0)[:, None]
        given = (overlap.argmax(axis=0) + seeds.rule_classes * self.words.shape[1]).tolist()
        asked = given + np.random.default_rng(seed).choice(len(precisions), 8).tolist()
        while len(asked) < len(given) + questions:
            chances = _ensemble(features, asked, precisions[asked] > ACCEPTED_ABOVE)
            straddle = 1.96 * chances.std(dim=0) - (chances.mean(dim=0) - 0.7).abs()
            straddle[asked] = -np.inf
            asked.append(int(straddle.argmax()))
        accepted = np.array([n for n in asked[len(given) :] if precisions[n] > ACCEPTED_ABOVE], int)
        classes, words = np.divmod(accepted, self.words.shape[1])
        return self._from_words(words, classes, seeds), precisions[accepted]

    def snuba(self, labelled: int, seed: int, rules: int = 50):
        """Picks words by F1 on a few labelled rows, and Jaccard distance from what is covered."""
        rows = np.random.default_rng(seed).choice(len(self.truth), labelled, replace=False)
        answers = np.eye(self.classes)[self.truth[rows]]
        seen = self.words[rows]
        hits, fired = seen.T @ answers, seen.sum(axis=0)[:, None]
        f1 = 2 * hits / (fired + answers.sum(axis=0) + 1e-9)
        f1[(hits <= ACCEPTED_ABOVE * fired) | (hits < 2)] = -np.inf
        covered, sizes, chosen = np.zeros(len(self.truth)), self.words.sum(axis=0), []
        while len(chosen) < rules and np.isfinite(f1).any():
            shared = self.words.T @ covered
            distance = 1 - shared / (sizes + covered.sum() - shared)
            word, label = np.unravel_index((f1 + distance[:, None]).argmax(), f1.shape)
            f1[word] = -np.inf
            covered[self.words[:, [word]].indices] = 1
            chosen.append((word, label))
        words, classes = np.array(chosen).T
        predicted = self._from_words(words, classes, self.rule_matrix(self.data.seeds))
        return predicted, self.word_precisions[words, classes]

    def _from_words(self, words, classes, seeds: LabelMatrix):
        matches = sparse.hstack([seeds.matches, self.words[:, words]], format="csc")
        owners = np.concatenate([seeds.rule_classes, classes])
        nobody = np.full(len(self.truth), ABSTAIN)
        return self.snorkel_tfidf(
            LabelMatrix(matches, owners, nobody, self.classes, range(len(owners)))
        )


def _ensemble(features, asked, answers, members=20, width=10):
    """Each member's chance that each rule would be accepted, after training on a bootstrap."""
    first = (torch.randn(members, features.shape[1], width) * 0.3).requires_grad_()
    second = (torch.randn(members, width + 1, 1) * 0.3).requires_grad_()
    weights = torch.poisson(torch.ones(members, len(asked)))
    targets = torch.tensor(answers).float().expand(members, -1)

    def logits(rows):
        return (torch.relu(rows @ first) @ second[:, :-1] + second[:, -1:]).squeeze(-1)

    optimiser = torch.optim.Adam([first, second], lr=0.05, weight_decay=1e-4)
    for _ in range(30):
        optimiser.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits
        loss(logits(features[asked]), targets, weights).backward()
        optimiser.step()
    with torch.no_grad():
        return logits(features).sigmoid()
