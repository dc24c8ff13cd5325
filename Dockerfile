FROM python:3.13-slim

# The cache stays writable: on another kind of processor, the kernels are compiled again at start.
ENV NUMBA_CACHE_DIR=/var/cache/ldsfit
RUN useradd --uid 10001 --create-home ldsfit \
    && install -d -o ldsfit -g ldsfit /data /secrets "$NUMBA_CACHE_DIR"

# numba knows a cached kernel by its source file's exact time, and image layers keep only whole seconds.
COPY pyproject.toml README.md /src/
COPY engine /src/engine
COPY service /src/service
RUN pip install --no-cache-dir "/src[cluster]" \
    && engine="$(python -P -c 'import engine; print(engine.__path__[0])')" \
    && find "$engine" -name '*.py' -exec touch -d "@$(date +%s)" {} + \
    && python -m compileall -q "$engine"
COPY deploy/dask.yaml /etc/dask/ldsfit.yaml

USER ldsfit
WORKDIR /home/ldsfit
RUN python -c "import engine; engine.warm_up()"

ENV LDSFIT_HOST=0.0.0.0 LDSFIT_DATA_DIR=/data LDSFIT_KEY_FILE=/data/api-key
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["ldsfit", "serve"]
