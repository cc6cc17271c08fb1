"""Clearing the rows of users and items, for their next owners or for good."""

from rillet.kernels import I64, U64, inner_kernel, kernel
from rillet.learners.common.ids import NONE, claim
from rillet.learners.recommend.attributes import Listings
from rillet.learners.recommend.cold_start import share
from rillet.learners.recommend.history import erase
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.neighbours import reset_neighbours
from rillet.learners.recommend.popularity import reset_popularity
from rillet.learners.recommend.ratings import reset_rated, reset_rater


@inner_kernel
def reset_user(model: ModelArrays, user: int) -> None:
    erase(model.histories, user)
    reset_rater(model.ratings, user)


@inner_kernel
def reset_item(model: ModelArrays, row: int) -> None:
    reset_popularity(model.popularity, row)
    reset_neighbours(model.neighbours, row)
    reset_rated(model.ratings, row)


@kernel
def reset_users(model: ModelArrays, users: I64) -> None:
    for at in range(len(users)):
        reset_user(model, users[at])


@kernel
def reset_items(model: ModelArrays, rows: I64) -> None:
    for at in range(len(rows)):
        reset_item(model, rows[at])


@kernel
def list_items(model: ModelArrays, listings: Listings, items: U64, new_rows: I64) -> None:
    """Takes in items from the catalogue, so that they can be shown before anyone touches them."""
    for at in range(len(items)):
        row, is_new = claim(model.item_ids, items[at])
        new_rows[at] = row if is_new else NONE
        if is_new:
            reset_item(model, row)
        elif model.ratings.items[row].count:
            share(model.priors, listings, model.ratings, items[at], row)


@inner_kernel
def drop_factors(model: ModelArrays) -> None:
    for user in range(model.user_ids.usage[0].used):
        reset_rater(model.ratings, user)
    for row in range(model.item_ids.usage[0].used):
        reset_rated(model.ratings, row)
    for at in range(len(model.priors.attributes)):
        model.priors.attributes[at].count = 0
