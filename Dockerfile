FROM python:3.13.18-slim-trixie@sha256:7249d5587b78209a006dc4a3b5340678f84ea729239193aa559962cd8c1fce50

# On another kind of processor the kernels are compiled again: here or, if this is read-only, in /data.
ENV NUMBA_CACHE_DIR=/var/cache/ldsfit
RUN useradd --uid 10001 --create-home ldsfit \
    && install -d -o ldsfit -g ldsfit /data /secrets "$NUMBA_CACHE_DIR"

COPY deploy/requirements.lock /src/
RUN pip install --no-cache-dir --require-hashes -r /src/requirements.lock
COPY . /src/
RUN pip install --no-cache-dir --no-deps /src
COPY deploy/dask.yaml /etc/dask/ldsfit.yaml

USER ldsfit
WORKDIR /home/ldsfit
RUN python -c "import engine; engine.warm_up()"

ENV LDSFIT_HOST=0.0.0.0 LDSFIT_DATA_DIR=/data LDSFIT_KEY_FILE=/data/api-key
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["ldsfit", "serve"]
