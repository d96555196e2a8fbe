# From the root of the module:
#   docker build -f examples/deploy/Dockerfile -t actorgrid-node .
FROM golang:1.27 AS build
# The package whose main calls grid.Main.
ARG PROGRAM=./examples/node
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/actorgrid "$PROGRAM" \
 && mkdir /out/data /out/keys /out/tmp

FROM scratch
COPY --from=build --chown=65532:65532 /out/ /
USER 65532:65532
ENV ACTORGRID_KEYS=/keys ACTORGRID_DATA=/data ACTORGRID_LISTEN=0.0.0.0
VOLUME /data
EXPOSE 7400/tcp 7400/udp
ENTRYPOINT ["/actorgrid"]
CMD ["node"]
