# From the top of the checkout: docker build -f deploy/Dockerfile -t crown .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /out/crown ./cmd/crown && mkdir /out/home

# Not the static image: the binary needs glibc's loader, through which it finds GPU drivers.
FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /out/crown /usr/local/bin/crown
COPY --from=build --chown=65532:65532 /out/home /var/lib/crown
ENV CROWN_HOME=/var/lib/crown
ENV CROWN_HOST=0.0.0.0
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/crown"]
CMD ["serve"]
