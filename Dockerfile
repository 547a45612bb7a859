# The build runs on the builder's own platform and cross-compiles, so no emulator is needed.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY apis apis
COPY cmd cmd
COPY internal internal
COPY pkg pkg
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=devel
ENV CGO_ENABLED=0 GOFLAGS=-trimpath
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH go build -ldflags "-s -w -X github.com/graft/graft/internal/version.version=$VERSION" -o graft ./cmd/graft

FROM scratch
# For clusters whose API server has a certificate from a public authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/graft /graft
COPY LICENSE /LICENSE
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/graft"]
CMD ["run"]
