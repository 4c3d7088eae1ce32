import socket
from functools import partial

import numpy as np
import pytest
from clients.client import ServingError
from clients.rest import RestClient
from clients.rpc import GrpcClient
from scipy import sparse

CLIENTS = {"rest": RestClient, "grpc": GrpcClient}

pytestmark = pytest.mark.xdist_group("clients")


@pytest.fixture(params=CLIENTS)
def connect(request, double):
    return partial(CLIENTS[request.param], double.addresses[request.param], timeout=60)


def test_a_frame_gets_the_models_own_z_and_keeps_its_index(connect, double, served):
    _, frame, z, _ = served
    with connect() as client:
        found = client.encode(frame)
    np.testing.assert_allclose(found, z, atol=1e-4)
    assert list(found) == ["z0", "z1", "z2"]
    assert found.index.equals(frame.index)
    assert double.requests == [(1, 1024), (1, 50)]


def test_probabilities_come_by_class_from_a_dict_with_a_sparse_block(connect, served):
    model, frame, z, _ = served
    rows = frame.head(5).drop(columns=["s", "y"])
    with connect() as client:
        found = client.predict_proba({**rows, "block": sparse.csr_array(np.stack(rows["block"]))})
    expected = model.answers(z[:5], model.preprocessing.condition(np.zeros(5, "int32"), "half"))
    assert list(found) == ["no", "yes"]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_one_call_stays_on_one_version_while_another_is_pushed(connect, double, served):
    rows = served[1].head(4)
    double.after_request = lambda: double.versions.append(2)
    with connect(batch_size=2) as client, connect(version=1) as pinned:
        answers = [client.encode(rows), client.encode(rows), pinned.encode(rows)]
    assert [answer.attrs["version"] for answer in answers] == [1, 2, 1]
    assert [version for version, _ in double.requests] == [1, 1, 2, 2, 1]


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda rows: rows.drop(columns="clock"), {}, r"lacks columns .*\['clock'\]"),
        (lambda rows: rows.assign(joined="2024-01-31"), {}, "'joined' must hold 1 number"),
        (lambda rows: rows.assign(block=0.0), {}, "'block' must hold 3 number"),
        (lambda rows: rows.head(2).assign(id=["a", None]), {}, "1 rows came back as NaN"),
        (lambda rows: rows.head(0), {}, "one length, above 0"),
        (lambda rows: rows, {"model": "other"}, "Servable not found"),
        (lambda rows: rows, {"version": 7}, r"Specific\(encoder, 7\)"),
        (lambda rows: rows, {"batch_size": 5000}, "larger than maximum"),
    ],
)
def test_an_error_names_its_cause(connect, served, spoil, options, cause):
    with connect(**options) as client, pytest.raises(ServingError, match=cause):
        client.encode(spoil(served[1]))


def test_a_silent_server_times_out(connect, double, served):
    double.answering.clear()
    with connect(timeout=0.05) as client, pytest.raises(ServingError, match=r"within 0\.05 s"):
        client.encode(served[1])


@pytest.mark.parametrize("client_class", CLIENTS.values())
def test_a_port_where_nothing_listens_is_named(client_class, served):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with client_class(address) as client, pytest.raises(ServingError, match="Can't reach"):
            client.encode(served[1])
