FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY pipeline pipeline
COPY tables tables
COPY agents agents
COPY tailwatch tailwatch
RUN uv venv /opt/tailwatch \
 && uv pip install --python /opt/tailwatch --no-cache --compile-bytecode --constraints requirements.lock ".[kessel,postgres]"

FROM python:3.12-slim
COPY --from=build /opt/tailwatch /opt/tailwatch
# OpenShift runs an image as an arbitrary user in group 0, so that group may write the data too.
RUN useradd --uid 10001 --gid 0 tailwatch && install -d -o 10001 -g 0 -m 0775 /var/lib/tailwatch
ENV PATH=/opt/tailwatch/bin:$PATH \
    TAILWATCH_DATA_DIR=/var/lib/tailwatch \
    TAILWATCH_HTTP_LISTEN=0.0.0.0:8470 \
    TAILWATCH_METRICS_LISTEN=0.0.0.0:9470
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 10001:0
VOLUME /var/lib/tailwatch
EXPOSE 8470 9470
# The image has no curl. The metrics port answers without TLS, whatever the API does.
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["python", "-c", "import http.client, os, sys; worker = http.client.HTTPConnection('127.0.0.1', int(os.environ['TAILWATCH_METRICS_LISTEN'].rpartition(':')[2])); worker.request('GET', '/healthz'); sys.exit(worker.getresponse().status != 200)"]
ENTRYPOINT ["tailwatch"]
CMD ["worker", "--config", "/etc/tailwatch/tailwatch.toml"]
