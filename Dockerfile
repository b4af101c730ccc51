FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY pipeline pipeline
COPY tables tables
COPY agents agents
RUN uv venv /opt/tailwatch \
 && uv pip install --python /opt/tailwatch --no-cache --constraints requirements.lock ".[kessel]"

FROM python:3.12-slim
COPY --from=build /opt/tailwatch /opt/tailwatch
RUN useradd --uid 10001 tailwatch && install -d -o tailwatch /var/lib/tailwatch
ENV PATH=/opt/tailwatch/bin:$PATH TAILWATCH_DATA_DIR=/var/lib/tailwatch
USER 10001
VOLUME /var/lib/tailwatch
EXPOSE 8470
ENTRYPOINT ["tailwatch"]
