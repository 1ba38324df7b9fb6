# From the top of the repository: docker build --file deploy/Dockerfile --tag memsweep .

# The Python that constraints.txt was resolved for.
FROM python:3.11-slim-bookworm AS build
# Add graphiti or mem0 for the backend of that name.
ARG EXTRAS=embeddings
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY models models
COPY prompts prompts
COPY worker worker
COPY orchestrator orchestrator
RUN python -m venv /opt/memsweep \
    && /opt/memsweep/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim-bookworm
# A new volume takes its owner from the image's folder.
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/memsweep memsweep \
    && install -d -o memsweep -g memsweep /var/cache/memsweep
COPY --from=build /opt/memsweep /opt/memsweep
ENV PATH=/opt/memsweep/bin:$PATH \
    MEMSWEEP_HOME=/var/lib/memsweep \
    MEMSWEEP_CACHE=/var/cache/memsweep \
    HF_HUB_CACHE=/var/cache/memsweep/hub
# A number, so that an orchestrator can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/memsweep
ENTRYPOINT ["memsweep"]
CMD ["worker"]
