# spaCy's English model is no PyPI package.
FROM mambaorg/micromamba:2 AS english
RUN micromamba create --yes --prefix /tmp/conda --channel conda-forge --no-deps spacy-model-en_core_web_sm \
    && mkdir /tmp/english \
    && find /tmp/conda -name 'en_core_web_sm*' -prune -exec cp -rL {} /tmp/english \;

FROM python:3.14-slim

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wordnet-base \
    && rm -rf /var/lib/apt/lists/*
COPY --from=english /tmp/english /usr/local/lib/python3.14/site-packages

# Name an index that has torch's CPU build, to leave out several gigabytes of CUDA.
ARG PIP_EXTRA_INDEX_URL

WORKDIR /source
COPY requirements.lock ./
RUN pip install --no-cache-dir --constraint requirements.lock torch
COPY . .
RUN pip install --no-cache-dir --constraint requirements.lock . \
    && useradd --uid 10001 --create-home regal \
    && install --directory --owner regal /data

USER 10001
WORKDIR /data
ENV MODEL_DIR=/data/models HF_HOME=/data/huggingface
VOLUME /data
EXPOSE 9090

HEALTHCHECK --interval=15s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "from urllib.request import ProxyHandler, build_opener; build_opener(ProxyHandler({})).open('http://127.0.0.1:9090/health')"]

ENTRYPOINT ["regal"]
CMD ["serve", "--host", "0.0.0.0"]
