# FUNCK_VERSIONS=$PWD/run/serving docker compose --file export/compose.yaml up --build
services:
  encoder:
    build: .
    # The only one that the official image has.
    platform: linux/amd64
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
      # The server rereads models.config, so a label moves without a restart.
      - type: bind
        source: .
        target: /etc/tf-serving
        read_only: true
