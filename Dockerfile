FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=0.0.0
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /redrive ./cmd/redrive

# The image holds no PostgreSQL: give it DATABASE_URL and REDRIVE_KEY.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /redrive /usr/bin/redrive
ENV REDRIVE_CONFIG=/etc/redrive/redrive.toml
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/usr/bin/redrive"]
CMD ["serve"]
