# A stock TF Serving that follows a repository on this machine, picking up each new export:
#   ZOO_REPO=$(realpath REPO) docker compose -f serving/compose.yaml up
# To batch requests, add: -f serving/compose.batching.yaml
services:
  serving:
    image: tensorflow/serving:2.20.0
    entrypoint: ["tensorflow_model_server"]
    command:
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=${ZOO_REPO}/models.config
      - --model_config_file_poll_wait_seconds=5
    ports:
      # The server has no TLS and no authentication.
      - "127.0.0.1:8500:8500"
      - "127.0.0.1:8501:8501"
    volumes:
      # At its own path, since models.config holds absolute paths.
      - type: bind
        source: ${ZOO_REPO:?set ZOO_REPO to the repository's absolute path}
        target: ${ZOO_REPO}
        read_only: true
    restart: unless-stopped
