FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /pgdyno ./cmd/pgdyno

# For psql, which `pgdyno psql` runs.
FROM postgres:18
COPY --from=build /pgdyno /usr/local/bin/pgdyno
USER postgres
ENTRYPOINT ["pgdyno"]
CMD ["work"]
