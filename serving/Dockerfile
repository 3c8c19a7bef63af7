# A stock TF Serving with a repository of exports inside it:
#   docker build --build-context repo=REPO -t shape-zoo-serving serving
#   docker run --rm -p 127.0.0.1:8500:8500 -p 127.0.0.1:8501:8501 shape-zoo-serving
FROM tensorflow/serving:2.20.0

COPY --from=repo . /models/
COPY batching.config /etc/serving/batching.config
# models.config holds the paths of the machine that exported.
RUN sed -i -E 's#base_path: "/(.*/)?([^/]+)"#base_path: "/models/\2"#' /models/models.config \
    && chmod -R a+rX /models /etc/serving

USER 65534:65534
EXPOSE 8500 8501
# The server is process 1, so that it gets SIGTERM. Further flags go after the image's name.
ENTRYPOINT ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501", "--model_config_file=/models/models.config"]
