# From the repository's root:
#   docker build -f deploy/Dockerfile -t fenlei .
#   docker build -f deploy/Dockerfile -t fenlei:gpu --build-arg DEVICE=gpu .
ARG DEVICE=cpu

FROM ubuntu:24.04 AS cpu
FROM nvidia/cuda:13.0.0-cudnn-runtime-ubuntu24.04 AS gpu

FROM ${DEVICE}
ARG DEVICE

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/*

# The extra has the device's name: .[cpu] or .[gpu].
RUN --mount=type=bind,target=/source \
    python3 -m venv /opt/fenlei \
    && /opt/fenlei/bin/pip install --no-cache-dir "/source[${DEVICE}]" \
    && install -d -o 10001 -g 10001 /var/cache/fenlei

# Listening beyond loopback, the server will not start without a token, mutual TLS or --insecure.
# A token needs --tls-cert and --tls-key too, or --plaintext-token.
ENV PATH=/opt/fenlei/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/fenlei \
    FENLEI_SERVE_HOST=0.0.0.0
USER 10001:10001
EXPOSE 50051
ENTRYPOINT ["fenlei", "serve"]
