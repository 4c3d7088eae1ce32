"""A test double of TF Serving on loopback. It runs a real export under the server's rules."""

import json
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from google.protobuf import json_format
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

import funck_tf as funck
from funck_tf.serving.export import write_version
from funck_tf.serving.session import LoadedExport

EXPORT = Path(__file__).parents[2] / "export"
sys.path.insert(0, str(EXPORT))

KEY = "a key of the tests, long enough"
MAX_BATCH_SIZE = int(
    re.search(r"max_batch_size \{ value: (\d+)", (EXPORT / "batching.config").read_text())[1]
)
HTTP_STATUS = {grpc.StatusCode.NOT_FOUND: 404, grpc.StatusCode.INVALID_ARGUMENT: 400}


class RefusalError(Exception):
    def __init__(self, message, code=grpc.StatusCode.INVALID_ARGUMENT):
        super().__init__(message)
        self.code = code


class Double:
    """`versions` are the numbers under which the export is served, and `requests` is a log."""

    def __init__(self, export):
        self.export, self.answering = export, threading.Event()
        self.reset()

    def reset(self):
        self.versions, self.requests, self.after_request = [1], [], lambda: None
        self.labels = {"stable": 1}
        self.answering.set()

    def resolve(self, model, version):
        self.answering.wait(timeout=60)
        if isinstance(version, str):
            if version not in self.labels:
                raise RefusalError(f"Unrecognized servable version label: {version}")
            version = self.labels[version]
        if model != "encoder" or version not in (None, *self.versions):
            wanted = f"Latest({model})" if version is None else f"Specific({model}, {version})"
            raise RefusalError(
                f"Servable not found for request: {wanted}", grpc.StatusCode.NOT_FOUND
            )
        return version or max(self.versions)

    def metadata(self, model, version):
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        response.model_spec.version.value = self.resolve(model, version)
        signatures = self.export.meta_graph.signature_def
        response.metadata["signature_def"].Pack(
            get_model_metadata_pb2.SignatureDefMap(signature_def=signatures)
        )
        return response

    def predict(self, model, version, signature, inputs, convert):
        version = self.resolve(model, version)
        specs = self.export.signatures[signature].inputs
        if set(inputs) != set(specs):
            raise RefusalError(f"Sent {sorted(inputs)}, expected {sorted(specs)}")
        feeds = {name: convert(inputs[name], tf.as_dtype(specs[name].dtype)) for name in specs}
        (rows,) = {len(cells) for cells in feeds.values()}
        if rows > MAX_BATCH_SIZE:
            raise RefusalError(f"Task size {rows} is larger than maximum input batch size")
        self.requests.append((version, rows))
        self.after_request()
        return self.export.run(signature, feeds)


def from_json(values, dtype):
    """No null, no boolean for a number, and no number for a string."""
    cells = np.array(values, object)
    for cell in cells.flat:
        if type(cell) not in ((str,) if dtype == tf.string else (int, float)):
            raise RefusalError(f"JSON Value: {cell} is not of expected type: {dtype.name}")
    return cells.astype(dtype.as_numpy_dtype)


def from_proto(tensor, dtype):
    if tensor.dtype != dtype.as_datatype_enum:
        raise RefusalError(f"Expects {dtype.name} but {tf.as_dtype(tensor.dtype).name} is provided")
    return tf.make_ndarray(tensor)


class Rest(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer("/metadata", self.metadata)

    def do_POST(self):
        self.answer(":predict", self.predict)

    def metadata(self, model, version):
        response = self.server.double.metadata(model, version)
        found = json_format.MessageToDict(response, preserving_proto_field_name=True)
        del found["metadata"]["signature_def"]["@type"]
        return found

    def predict(self, model, version):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        outputs = self.server.double.predict(
            model, version, body["signature_name"], body["inputs"], from_json
        )
        named = {name: values.tolist() for name, values in outputs.items()}
        return {"outputs": named if len(named) > 1 else next(iter(named.values()))}

    def answer(self, suffix, method):
        model, version, label = re.fullmatch(
            rf"/v1/models/(\w+)(?:/versions/(\d+)|/labels/(\w+))?{suffix}", self.path
        ).groups()
        try:
            status, body = 200, method(model, int(version) if version else label)
        except RefusalError as refusal:
            status, body = HTTP_STATUS[refusal.code], {"error": str(refusal)}
        with suppress(ConnectionError):  # the client has timed out
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body, default=bytes.decode).encode())

    def log_message(self, *_):
        pass


class Rpc(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, double):
        self.double = double

    def GetModelMetadata(self, request, context):
        if request.metadata_field != ["signature_def"]:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "Metadata field is not supported")
        return self.answer(self.double.metadata, request.model_spec, context)

    def Predict(self, request, context):
        spec = request.model_spec
        outputs = self.answer(
            self.double.predict, spec, context, spec.signature_name, request.inputs, from_proto
        )
        return predict_pb2.PredictResponse(
            outputs={name: tf.make_tensor_proto(values) for name, values in outputs.items()}
        )

    def answer(self, method, spec, context, *arguments):
        version = spec.version.value if spec.HasField("version") else spec.version_label or None
        try:
            return method(spec.name, version, *arguments)
        except RefusalError as refusal:
            context.abort(refusal.code, str(refusal))


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """(model, rows, their z, base folder). The export is keyed, so its answers can be compared."""
    random, rows = np.random.default_rng(0), MAX_BATCH_SIZE + 50
    frame = pd.DataFrame(
        {
            "âge/<b>": pd.array(random.choice([20, 35, 50, 65, None], rows), "Int64"),
            "job title": random.choice(["Crème", "cook", None], rows),
            "grade": random.choice([1.0, 2.0, np.nan], rows),
            "flag": random.random(rows) < 0.5,
            "joined": pd.to_datetime(random.integers(1e9, 1.7e9, rows), unit="s", utc=True),
            "clock": 1.7e9 + random.normal(0, 5, rows),
            "s": random.choice(["f", "m"], rows),
            "y": random.choice(["no", "yes"], rows),
        }
    )
    block = random.normal(size=(rows, 3))
    data = {**frame, "block": block, "id": np.arange(rows)}
    kinds = {"grade": "categorical", "âge/<b>": "numeric"}
    schema = funck.Schema.infer(data, target="y", sensitive="s", ignore="id", kinds=kinds)
    model, base = funck.CPFSI(schema, latent_dim=3), tmp_path_factory.mktemp("served")
    write_version(base / "1", model, id_column="id", key=KEY)
    frame = frame.assign(block=list(block), id=data["id"]).set_axis(random.permutation(rows))
    return model, frame, model.encode(data, id_column="id", key=KEY), base


@pytest.fixture(scope="session")
def running_double(served):
    with LoadedExport(served[3] / "1") as export:
        double = Double(export)
        rest = ThreadingHTTPServer(("127.0.0.1", 0), Rest)
        rest.double = double
        threading.Thread(target=rest.serve_forever, daemon=True).start()
        rpc = grpc.server(ThreadPoolExecutor(2))
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Rpc(double), rpc)
        ports = {"rest": rest.server_port, "grpc": rpc.add_insecure_port("127.0.0.1:0")}
        double.addresses = {api: f"127.0.0.1:{port}" for api, port in ports.items()}
        rpc.start()
        yield double
        rpc.stop(grace=None)
        rest.shutdown()
        rest.server_close()


@pytest.fixture
def double(running_double):
    yield running_double
    running_double.reset()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
