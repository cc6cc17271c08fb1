# From the repository's root: docker build -f docker/Dockerfile -t rillet .
FROM python:3.11-slim AS base
ENV PATH=/opt/rillet/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1
RUN useradd --uid 10001 --create-home rillet


FROM base AS loadtest
COPY constraints.txt /tmp/
RUN python -m venv /opt/rillet && pip install -c /tmp/constraints.txt locust
COPY loadtest /home/rillet/loadtest
USER 10001
WORKDIR /home/rillet
EXPOSE 8089
ENTRYPOINT ["python", "-m", "locust"]


FROM base AS build
COPY README.md constraints.txt pyproject.toml /src/
COPY service /src/service
RUN python -m venv /opt/rillet && /opt/rillet/bin/pip install -c /src/constraints.txt /src


FROM base AS service
# For the private Redis, when no RILLET_REDIS_URL is given.
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o rillet -g rillet -m 700 /data
COPY --from=build /opt/rillet /opt/rillet
USER 10001
WORKDIR /home/rillet
ENV RILLET_HOST=0.0.0.0 \
    RILLET_PORT=8000 \
    RILLET_DATA_DIR=/data
RUN rillet compile
VOLUME /data
EXPOSE 8000
# The start period allows for compiling again on another kind of processor.
HEALTHCHECK --interval=10s --timeout=8s --start-period=5m CMD ["python", "-c", \
    "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:%s/readyz' % os.environ['RILLET_PORT'])"]
ENTRYPOINT ["rillet"]
CMD ["serve"]
