"""The services that users write by hand: River, or `implicit`, behind FastAPI."""

import os
import pickle

from fastapi import FastAPI
from pydantic import BaseModel
from redis.asyncio import Redis
from river import anomaly, cluster, compose, feature_extraction, linear_model, preprocessing, reco

from loadtest.quality.bandit_peers import VowpalWabbit
from loadtest.speed import shapes

CATALOGUE = {"count": 1_000_000, "users": 50_000, "items": 100_000}


class Event(BaseModel):
    x: dict[str, float | str]
    y: float | None = None


class Numbers(Event):
    x: dict[str, float]


def classifier(shape):
    encoders = {
        "narrow": preprocessing.StandardScaler(),
        "mixed": (compose.SelectType(float) | preprocessing.StandardScaler())
        + (compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)),
        "text": feature_extraction.BagOfWords(on="text"),
    }
    return encoders[shape] | linear_model.LogisticRegression()


def steps():
    """Predict, then learn, for each kind of model."""

    def supervised(model):
        def step(event):
            answer = model.predict_proba_one(event.x)[True]
            model.learn_one(event.x, bool(event.y))
            return answer

        return step

    def unsupervised(model, method):
        def step(event):
            answer = getattr(model, method)(event.x)
            model.learn_one(event.x)
            return answer

        return step

    ratings = reco.BiasedMF(seed=0)

    def rate(event):
        answer = ratings.predict_one(**event.x)
        ratings.learn_one(**event.x, y=event.y)
        return answer

    models = {shape: classifier(shape) for shape in ("narrow", "mixed", "text")}
    trees = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    return models, {shape: supervised(model) for shape, model in models.items()} | {
        "clusterer": unsupervised(cluster.KMeans(8, seed=0), "predict_one"),
        "anomaly": unsupervised(trees, "score_one"),
        "ratings": rate,
    }


def add_routes(app, name, step, model):
    body = Event if name in ("mixed", "text") else Numbers

    @app.post(f"/{name}/learn")
    async def learn(event: body):
        return {"prediction": step(event)}

    @app.post(f"/{name}/learn-many")
    async def learn_many(events: list[body]):
        for event in events:
            step(event)
        return {"learned": len(events)}

    @app.post(f"/{name}/predict")
    async def predict(event: body):
        return {"prediction": model.predict_proba_one(event.x)[True]}


def river_app(name):
    """One model's routes only, so that routing costs the peer as little as it can."""
    app = FastAPI()
    models, by_name = steps()
    add_routes(app, name, by_name[name], models.get(name))
    return app


def implicit_app():
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    table = shapes.interactions(**CATALOGUE)
    places = table["user"].to_numpy(), table["item"].to_numpy()
    shape = CATALOGUE["users"], CATALOGUE["items"]
    seen = csr_matrix(([1.0] * len(table), places), shape, dtype="float32")
    model = AlternatingLeastSquares(factors=32, iterations=2, num_threads=1)
    model.fit(seen, show_progress=False)
    app = FastAPI()

    @app.get("/recommendations")
    async def recommend(user: int):
        items, scores = model.recommend(user, seen[user], N=10)
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return {"items": [{"item": item, "score": score} for item, score in pairs]}

    return app


class Asked(BaseModel):
    event_id: int
    context: dict[str, float]
    actions: list[str]


class Reward(BaseModel):
    event_id: int
    reward: float


def bandit_app():
    """Vowpal Wabbit's `cb_explore_adf`, with decisions held in a dict."""
    app, bandit, waiting = FastAPI(), VowpalWabbit(), {}

    @app.post("/decide")
    async def decide(asked: Asked):
        place, choice = bandit.choose(asked.context, [{"id": name} for name in asked.actions])
        waiting[asked.event_id] = choice
        return {"id": asked.actions[place], "probability": choice[2]}

    @app.post("/labels")
    async def reward(given: Reward):
        if choice := waiting.pop(given.event_id, None):
            bandit.learn(choice, given.reward)
        return {"learned": int(bool(choice))}

    return app


def pickle_app(redis_url):
    """Loads, teaches and saves a pickle on each request, counting the events that it holds."""
    app, redis = FastAPI(), Redis.from_url(redis_url, max_connections=1000)

    async def load():
        stored = await redis.get("model")
        return pickle.loads(stored) if stored else (classifier("narrow"), 0)

    @app.post("/learn")
    async def learn(event: Numbers):
        model, events = await load()
        model.learn_one(event.x, bool(event.y))
        await redis.set("model", pickle.dumps((model, events + 1)))
        return {"learned": 1}

    @app.get("/events")
    async def count():
        return (await load())[1]

    return app


def floor_app(redis_url):
    """The least that a durable write can cost: bare ASGI, and one XADD for each request."""
    redis = Redis.from_url(redis_url, socket_timeout=None)

    async def app(scope, receive, send):
        if scope["type"] == "http":
            await redis.xadd("events", {"body": (await receive())["body"]})
            headers = [(b"content-length", b"2")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": b"{}"})

    return app


def create():
    name = os.environ["PEER"]
    if name.startswith("redis://"):
        return pickle_app(name)
    if name.startswith("unix://"):
        return floor_app(name)
    others = {"implicit": implicit_app, "bandit": bandit_app}
    return others[name]() if name in others else river_app(name)
