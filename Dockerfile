ARG GO_IMAGE=golang:1.26

# The builder runs natively and cross-compiles, so other platforms need no emulation.
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
# No -trimpath: with the flags of `make build`, a mounted build cache is reused.
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build \
    -ldflags="-s -w -X github.com/holdfast-operator/holdfast/internal/version.stamped=$VERSION" -o /out/ ./cmd/...

FROM scratch
# For providers and destinations with a public certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/holdfast"]
