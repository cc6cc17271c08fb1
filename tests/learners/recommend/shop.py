"""A recommender with its catalogue, driven as the engine drives them."""

import numpy as np

from rillet.events.texts import hash_text
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.recommend.query import Query, SimilarQuery
from rillet.learners.registry import parse_spec
from tests.support import batch_of, estimator, learn, predict

AISLES = ("tea", "bike", "yarn", "drum")
AISLE_SIZE = 30


def aisle(item):
    return item.rstrip("0123456789")


class Shop:
    def __init__(self, **spec):
        self.model = estimator("recommender", **spec)
        self.learner = self.model.learner
        self.catalogue = Catalogue()
        self.learner.use_catalogue(self.catalogue)

    def learn(self, events):
        return [answer["rating"] for answer in learn(self.model, events)]

    def click(self, user, *items, **fields):
        self.learn([{"user": user, "item": item, **fields} for item in items])

    def rating(self, user, item):
        return predict(self.model, [{"user": user, "item": item}])[0]["rating"]

    def upsert(self, items):
        batch = batch_of(items, Catalogue.SCHEMA)
        self.catalogue.check_room(batch, self.model.spec.max_items)
        self.catalogue.check_categories(batch, 0)
        self.catalogue.upsert(batch)
        self.learner.items_changed(batch.ids["item"].hashes())

    def reply(self, **query):
        query = Query(**query)
        return self.learner.recommend(query, query.timestamp or self.learner.stream_time())

    def top(self, **query):
        return [entry["item"] for entry in self.reply(**query)["items"]]

    def similar(self, item, **query):
        reply = self.learner.similar(SimilarQuery(item=item, **query), self.learner.stream_time())
        return [entry["item"] for entry in reply["items"]]

    def forget(self, user):
        self.learner.forget_user(hash_text(user))

    def remove(self, item):
        self.catalogue.remove(hash_text(item))
        self.learner.forget_item(hash_text(item))

    def retune(self, **changes):
        self.learner.retune(parse_spec(self.model.spec.with_changes(changes)))

    def history(self, user):
        return {e["item"]: e for e in self.learner.describe_user(hash_text(user))["history"]}

    def merge(self, into, visitor):
        self.learner.merge_users(hash_text(into), hash_text(visitor))


def visits(users=400, length=8):
    """Each user keeps to one aisle."""
    random = np.random.default_rng(0)
    return [
        {"user": f"u{user}", "item": f"{AISLES[user % len(AISLES)]}{number}"}
        for user in range(users)
        for number in random.choice(AISLE_SIZE, length, replace=False)
    ]


def reviews(count=6000):
    """Each user loves one aisle and dislikes the others."""
    random = np.random.default_rng(0)
    draws = random.integers([60, len(AISLES), AISLE_SIZE], size=(count, 3)).tolist()
    return [
        {"user": f"u{u}", "item": f"{AISLES[a]}{n}", "rating": 5 if u % len(AISLES) == a else 1}
        for u, a, n in draws
    ]


def listings():
    return [
        {"item": f"{name}{number}", "categories": [name], "price": 5 + number % 3}
        for name in AISLES
        for number in range(AISLE_SIZE)
    ]


def busy_shop(**spec):
    shop = Shop(**spec)
    shop.learn(visits())
    return shop
