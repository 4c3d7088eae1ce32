# FUNCK_VERSIONS=$PWD/run/serving docker compose --file export/compose.yaml up --build
services:
  encoder:
    build: .
    restart: unless-stopped
    # TF Serving has no authentication, and whoever can repeat a request can average the noise away.
    ports:
      - "127.0.0.1:8500:8500" # gRPC
      - "127.0.0.1:8501:8501" # REST
    volumes:
      - type: bind
        source: ${FUNCK_VERSIONS:?set it to the absolute path of the folder of numbered versions}
        target: /models/encoder
        read_only: true
