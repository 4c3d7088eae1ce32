"""End to end against the real server, where it is installed.

The server can't keep a port to loopback. So gRPC goes through a Unix socket, and REST is tested
only if FUNCK_TEST_REST_PORT names a port that it may open on every interface.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from clients.client import ServingError
from clients.rest import RestClient
from clients.rpc import GrpcClient
from tensorflow_serving.apis import classification_pb2, prediction_service_pb2_grpc

EXPORT = Path(__file__).parents[2] / "export"
SERVER = "tensorflow_model_server"
REST_PORT = int(os.environ.get("FUNCK_TEST_REST_PORT", "0"))

pytestmark = [
    pytest.mark.skipif(not shutil.which(SERVER), reason=f"{SERVER} is not on the PATH"),
    pytest.mark.xdist_group("clients"),
]


@pytest.fixture(scope="module")
def client(served):
    """A gRPC client of a running server, which gets that far only if the warm-up succeeds."""
    config = (EXPORT / "models.config").read_text().replace("/models/encoder", str(served[3]))
    with tempfile.TemporaryDirectory() as folder:  # pytest's paths are too long for a socket
        Path(folder, "models.config").write_text(config)
        flags = {
            "port": 0,
            "grpc_socket_path": f"{folder}/grpc",
            "rest_api_port": REST_PORT,
            "model_config_file": f"{folder}/models.config",
            "allow_version_labels_for_unavailable_models": "true",
            "max_num_load_retries": 0,
            "enable_batching": "true",
            "batching_parameters_file": EXPORT / "batching.config",
        }
        server = subprocess.Popen([SERVER, *(f"--{name}={value}" for name, value in flags.items())])
        try:
            with GrpcClient(f"unix:{folder}/grpc", label="stable") as client:
                wait_for(server, client, served[1].head(1))
                yield client
        finally:
            server.kill()
            server.wait()


def wait_for(server, client, row):
    for _ in range(600):
        assert server.poll() is None, "the server stopped; see its log"
        try:
            return client.encode(row)
        except ServingError:
            time.sleep(0.2)
    return client.encode(row)


def test_grpc_gives_the_models_own_z(client, served):
    np.testing.assert_allclose(client.encode(served[1]), served[2], atol=1e-4)


@pytest.mark.skipif(not REST_PORT, reason="FUNCK_TEST_REST_PORT is not set")
def test_rest_gives_the_models_own_z(client, served):
    with RestClient(f"127.0.0.1:{REST_PORT}", label="stable") as rest:
        np.testing.assert_allclose(rest.encode(served[1]), served[2], atol=1e-4)


def test_the_classify_api_takes_an_integer_or_a_float_for_a_number(client):
    request = classification_pb2.ClassificationRequest(
        model_spec={"name": "encoder", "signature_name": "classify"}
    )
    for kind in ("int64_list", "float_list"):
        features = request.input.example_list.examples.add().features.feature
        features["id"].bytes_list.value.append(b"a")
        getattr(features["âge/<b>"], kind).value.append(35)
    stub = prediction_service_pb2_grpc.PredictionServiceStub(client.channel)
    answers = stub.Classify(request, timeout=60).result.classifications
    first, second = ({found.label: found.score for found in row.classes} for row in answers)
    assert list(first) == ["no", "yes"]
    assert first == pytest.approx(second, abs=1e-5)
