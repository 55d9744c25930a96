ARG BASE=docker.io/library/python:3.14-slim-trixie
FROM ${BASE}

# For a build with no network: mount a directory of wheels, and pass PIP_NO_INDEX=1 and PIP_FIND_LINKS=DIRECTORY.
ARG PIP_NO_INDEX=0
ARG PIP_FIND_LINKS
ARG PIP_NO_CACHE_DIR=1
ENV PATH=/opt/kernelsos/bin:$PATH

COPY requirements/runtime.txt /src/
RUN python3 -m venv /opt/kernelsos && pip install --require-hashes --requirement /src/runtime.txt
COPY pyproject.toml README.md /src/
COPY app /src/app
COPY solver /src/solver
RUN pip install --no-deps /src \
    && useradd --uid 10001 --create-home kernelsos \
    && install --directory --owner kernelsos --group kernelsos /data

USER 10001
WORKDIR /data
VOLUME /data
ENV KERNELSOS_HOST=0.0.0.0 KERNELSOS_PORT=8000 KERNELSOS_DATA_DIR=/data
EXPOSE 8000
HEALTHCHECK --start-period=30s CMD ["python3", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['KERNELSOS_PORT'])); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["kernelsos"]
CMD ["serve"]
