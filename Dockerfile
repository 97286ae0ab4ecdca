ARG GO_IMAGE=docker.io/library/golang:1.26.8

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
    -ldflags "-s -w ${VERSION:+-X nswatcher/internal/version.Version=$VERSION}" -o /nswatcher .

FROM scratch
ARG VERSION
LABEL org.opencontainers.image.title=nswatcher org.opencontainers.image.version=$VERSION
COPY --from=build /nswatcher /nswatcher
USER 65532:65532
ENTRYPOINT ["/nswatcher"]
