"""The lists of items that a recommender gives."""

from typing import Annotated, Any

import typer

from rillet.cli.mailing import print_lists, warn_of_notes
from rillet.cli.options import AsJson, Challenger, Name, Url, connect, option
from rillet.cli.output import Content, print_content, report
from rillet.errors import Invalid

Count = Annotated[int, option("N", "How many items.", "--n", "-n")]
Offset = Annotated[int, option("OFFSET", "How many of the best to skip.")]
Exclude = Annotated[list[str] | None, option("EXCLUDE", "An item to leave out; repeatable.")]
Category = Annotated[list[str] | None, option("CATEGORY", "Only this category; repeatable.")]
Candidate = Annotated[list[str] | None, option("CANDIDATE", "Rank only this item; repeatable.")]
IncludeSeen = Annotated[bool, option("INCLUDE_SEEN", "Keep seen items.", "--include-seen")]
ExcludeCategory = Annotated[
    list[str] | None, option("EXCLUDE_CATEGORY", "A category to leave out; repeatable.")
]
MaxPerCategory = Annotated[
    int | None, option("MAX_PER_CATEGORY", "At most so many of one first category.", min=1)
]
Where = Annotated[
    str | None, option("WHERE", 'Catalogue conditions, as in {"price": {"max": 20}}.')
]
Boost = Annotated[
    str | None, option("BOOST", 'As in [{"where": {"sale": true}, "factor": 2}]; under 1 buries.')
]
Fields = Annotated[list[str] | None, option("FIELDS", "Catalogue fields to show: title,price.")]
Users = Annotated[
    str | None,
    option(
        "USERS",
        "Print a line of JSON for each user: one id a line (- is stdin), or a table of users.",
        metavar="FILE",
    ),
]


def _given(**filters: Any) -> dict[str, Any]:
    return {key: value for key, value in filters.items() if value}


def _print_list(reply: Content) -> None:
    warn_of_notes(reply, set())
    print_content({key: reply[key] for key in ("strategy", "visit", "items") if key in reply})


def recommend(
    name: Name,
    user: Annotated[str | None, typer.Argument(help="Left out for an unknown visitor.")] = None,
    users: Users = None,
    recent: Annotated[list[str] | None, option("RECENT", "An item of this visit.")] = None,
    timestamp: Annotated[str | None, option("TIMESTAMP", "When it is for; by default now.")] = None,
    n: Count = 10,
    offset: Offset = 0,
    exclude: Exclude = None,
    category: Category = None,
    exclude_category: ExcludeCategory = None,
    max_per_category: MaxPerCategory = None,
    where: Where = None,
    boost: Boost = None,
    fields: Fields = None,
    candidate: Candidate = None,
    include_seen: IncludeSeen = False,
    challenger: Challenger = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the best items for a user, a visit, or every user in a file."""
    if users and user is not None:
        raise Invalid("give a user or --users, not both")
    filters = _given(
        offset=offset,
        exclude=exclude,
        category=category,
        exclude_category=exclude_category,
        max_per_category=max_per_category,
        where=where,
        boost=boost,
        fields=fields,
        candidate=candidate,
        recent=recent,
        timestamp=timestamp,
        include_seen=include_seen,
        challenger=challenger,
    )
    with connect(url) as client:
        if users:
            print_lists(client, name, users, n, filters)
        else:
            report(client.recommend(name, user, n, **filters), as_json, _print_list)


def similar(
    name: Name,
    item: str,
    n: Count = 10,
    offset: Offset = 0,
    exclude: Exclude = None,
    category: Category = None,
    exclude_category: ExcludeCategory = None,
    max_per_category: MaxPerCategory = None,
    where: Where = None,
    boost: Boost = None,
    fields: Fields = None,
    candidate: Candidate = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the items that go with an item."""
    filters = _given(
        offset=offset,
        exclude=exclude,
        category=category,
        exclude_category=exclude_category,
        max_per_category=max_per_category,
        where=where,
        boost=boost,
        fields=fields,
        candidate=candidate,
    )
    with connect(url) as client:
        report(client.similar(name, item, n, **filters), as_json, _print_list)
