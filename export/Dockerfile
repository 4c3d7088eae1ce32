# The official TF Serving image with this folder's configs. Mount the versions at /models/encoder.
# The image exists for amd64 only.
ARG TF_SERVING_VERSION=2.21.0
FROM tensorflow/serving:${TF_SERVING_VERSION}

COPY models.config batching.config /etc/tf-serving/

ENTRYPOINT ["tensorflow_model_server", \
  "--port=8500", \
  "--rest_api_port=8501", \
  "--model_config_file=/etc/tf-serving/models.config", \
  "--model_config_file_poll_wait_seconds=30", \
  "--allow_version_labels_for_unavailable_models=true", \
  "--enable_batching=true", \
  "--batching_parameters_file=/etc/tf-serving/batching.config"]
