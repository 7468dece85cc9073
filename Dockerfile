# docker build --build-arg VERSION="$(git describe --tags --always)" -t neap .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/neap/neap/internal/cli.stamp=$VERSION" -o /neap ./cmd/neap

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /neap /neap
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["/neap"]
