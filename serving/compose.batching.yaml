# Laid over compose.yaml, to batch requests.
services:
  serving:
    entrypoint:
      - tensorflow_model_server
      - --enable_batching=true
      - --batching_parameters_file=/etc/serving/batching.config
    volumes:
      - ./batching.config:/etc/serving/batching.config:ro
