import json
import re
from pathlib import Path

import yaml
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    wrappers_pb2,
)
from tensorflow_serving.config import model_server_config_pb2

EXPORT = Path(__file__).parents[2] / "export"


def batching_parameters():
    """tensorflow-serving-api lacks this message. These are its first four fields, as declared in
    tensorflow_serving/servables/tensorflow/session_bundle_config.proto."""
    names = ["max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads"]
    fields = [
        {"name": name, "number": number, "type_name": ".google.protobuf.Int64Value"}
        for number, name in enumerate(names, 1)
    ]
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(
        descriptor_pb2.FileDescriptorProto(
            name="batching.proto",
            dependency=[wrappers_pb2.DESCRIPTOR.name],
            message_type=[{"name": "BatchingParameters", "field": fields}],
        )
    )
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("BatchingParameters"))()


def test_the_configs_parse_and_agree_with_the_image_and_the_compose_file():
    batching = text_format.Parse((EXPORT / "batching.config").read_text(), batching_parameters())
    assert batching.max_batch_size.value == 1024
    models = model_server_config_pb2.ModelServerConfig()
    (model,) = text_format.Parse(
        (EXPORT / "models.config").read_text(), models
    ).model_config_list.config

    dockerfile = (EXPORT / "Dockerfile").read_text().replace("\\\n", "")
    *copied, folder = re.search(r"^COPY (.*)", dockerfile, re.M)[1].split()
    _, *words = json.loads(re.search(r"^ENTRYPOINT (.*)", dockerfile, re.M)[1])
    flags = dict(word.split("=") for word in words)
    named = [flags["--model_config_file"], flags["--batching_parameters_file"]]
    assert named == [folder + name for name in copied]

    service = yaml.safe_load((EXPORT / "compose.yaml").read_text())["services"]["encoder"]
    assert [volume["target"] for volume in service["volumes"]] == [model.base_path, folder[:-1]]
    assert service["platform"] == "linux/amd64"
    # Otherwise the server wouldn't start, or a push would unload the label's version.
    assert dict(model.version_labels) == {"stable": 1}
    assert flags["--allow_version_labels_for_unavailable_models"] == "true"
    assert model.model_version_policy.HasField("all")
    ports = [flags["--port"], flags["--rest_api_port"]]
    assert service["ports"] == [f"127.0.0.1:{port}:{port}" for port in ports]
