# The HTTP server, with its model. docs/http.md says how to run it.
FROM debian:bookworm-slim AS base
# git depends on Perl for commands that Cambium never runs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client python3 \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /usr/share/perl /usr/lib/*/perl /usr/lib/*/libperl.so*

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
COPY . /source
RUN python3 -m venv /opt/cambium \
    && /opt/cambium/bin/pip install --no-cache-dir --no-compile --constraint /source/constraints.txt /source
ARG MODEL=default
RUN PYTHONDONTWRITEBYTECODE=1 /opt/cambium/bin/cambium prepare "$MODEL" --to /opt/cambium/models
# Serving needs neither what downloads and compiles a model, nor ONNX Runtime's C library and tools.
RUN cd /opt/cambium/lib/python3*/site-packages \
    && /opt/cambium/bin/pip uninstall --yes hf-xet ml-dtypes onnx safetensors setuptools pip \
    && rm -rf onnxruntime/capi/libonnxruntime.so* onnxruntime/quantization onnxruntime/tools onnxruntime/transformers \
    && find numpy -name tests -prune -exec rm -rf {} + \
    && chmod -R a+rX /opt/cambium

FROM base
# The mounted clone belongs to a user of the host, and git would refuse it.
RUN useradd --uid 10001 --create-home cambium && git config --system safe.directory '*'
COPY --from=build /opt/cambium /opt/cambium
ARG MODEL=default
ENV PATH=/opt/cambium/bin:$PATH CAMBIUM_CACHE_DIR=/opt/cambium/models CAMBIUM_MODEL=$MODEL HF_HUB_OFFLINE=1
USER 10001
WORKDIR /repo
EXPOSE 8765
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', 8765, timeout=5); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["cambium"]
CMD ["serve", "--http", "--host", "0.0.0.0"]
