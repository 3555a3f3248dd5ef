# One image for the scheduler, the workers, Flower and the web page.
ARG PYTHON_IMAGE=python:3.12-slim

FROM ${PYTHON_IMAGE} AS build
WORKDIR /source
COPY . .
# Where there is a wheels/ folder, the build takes every package from it and needs no network.
RUN if [ -d wheels ]; then export PIP_NO_INDEX=1 PIP_FIND_LINKS=/source/wheels; fi \
    && python3 -m venv /opt/farm \
    && /opt/farm/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${PYTHON_IMAGE}
RUN command -v git || { apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client && rm -rf /var/lib/apt/lists/*; }
RUN useradd --create-home farm && install -d -o farm /farm
COPY --from=build /opt/farm /opt/farm
ENV PATH=/opt/farm/bin:$PATH FARM_HOME=/farm PYTHONUNBUFFERED=1
USER farm
WORKDIR /farm
ENTRYPOINT ["farm"]
