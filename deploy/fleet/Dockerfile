# The image of a grading fleet. From the repository's root:
#   docker build -f deploy/fleet/Dockerfile --build-arg BASE=IMAGE -t localhost/glovebox-fleet:dev .
# Sandboxes see BASE's system folders, so give it the compilers and libraries, and no secret.
ARG GO_IMAGE=docker.io/library/golang:1.26
ARG BASE=docker.io/library/python:3.13-slim
FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /glovebox ./cmd/glovebox

FROM ${BASE}
RUN command -v mount || (apt-get update && apt-get install -y --no-install-recommends mount && apt-get clean)
COPY --from=build /glovebox /usr/local/bin/glovebox
COPY deploy/fleet/start /usr/local/bin/glovebox-start
ENV HOME=/tmp
ENTRYPOINT ["glovebox-start"]
