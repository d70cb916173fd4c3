# Any Debian-based image with Python 3.11 or later will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/schemaward \
    && /opt/schemaward/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[login,postgres]' \
    && /opt/schemaward/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libseccomp2 \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 --mode 0750 /run/schemaward
COPY --from=build /opt/schemaward /opt/schemaward
ENV PATH=/opt/schemaward/bin:/usr/local/bin:/usr/bin:/bin \
    SCHEMAWARD_SOCKET=/run/schemaward/schemaward.sock
USER 10001:10001
# For `serve --listen 0.0.0.0:8080`.
EXPOSE 8080
# Only this is written to.
VOLUME /run/schemaward
HEALTHCHECK --interval=30s --timeout=10s --start-period=10s CMD schemaward status || exit 1
ENTRYPOINT ["schemaward"]
CMD ["serve"]
