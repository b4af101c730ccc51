"""The client against servers that misbehave."""

import json
import socket
from itertools import count, islice

import pytest

from tailwatch.client import ApiError, Client
from tailwatch.client.transport import pauses_for

NONE_YET = {"subscriptions": []}


def answer(status, body, more=""):
    text = body if isinstance(body, str) else json.dumps(body)
    return f"HTTP/1.1 {status} X\r\n{more}Content-Length: {len(text)}\r\n\r\n{text}".encode()


def fault(code, retryable=False, **more):
    return {"error": {"code": code, "message": "because", "retryable": retryable, **more}}


def event(name, data):
    return f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()


def row(seq):
    fields = {"deliveryId": f"d{seq}", "seq": seq, "globalSeq": None, "phase": "live", "kind": "row"}
    return event("delivery", fields | {"row": {}, "cursor": f"c{seq}", "later": "addition"})


def stream(*events):
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in events)
    return (
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks
    )


CAUGHT_UP = event("caught_up", {"watermark": None, "cursor": "end"})


def read(client):
    return [each.seq for each in client.subscribe("from events", follow=False, silence=30)]


def test_a_stream_may_be_cut_at_any_byte(scripted):
    whole = stream(row(1), row(2), CAUGHT_UP)
    server = scripted(*(whole[:length] for length in range(len(whole) + 1)))
    assert read(Client(server.url, "t")) == [1, 2]


def test_an_answer_or_a_refusal_may_be_cut_at_any_byte(scripted):
    accepted, refused = answer(200, NONE_YET), answer(410, fault("cursor_expired", cursor="fresh"))
    server = scripted(*(whole[:length] for whole in (accepted, refused) for length in range(len(whole) + 1)))
    assert Client(server.url, "t").list_subscriptions() == []
    with pytest.raises(ApiError) as error:
        read(Client(server.url, "t"))
    assert (error.value.code, error.value.status, error.value.cursor) == ("cursor_expired", 410, "fresh")


def test_it_resumes_from_the_latest_cursor_and_drops_repeats(scripted):
    server = scripted(
        stream(row(1), event("keepalive", {"cursor": "k"}), event("novelty", {}), row(2)[:-1]),
        answer(502, "<html>"),
        stream(row(2), event("error", fault("unavailable", True))),
        answer(429, fault("resource_limit", True)),
        stream(row(1), row(2), row(3), CAUGHT_UP),
    )
    retried = []
    assert read(Client(server.url, "t", on_retry=retried.append)) == [1, 2, 3]
    assert [body["cursor"] for *_, body in server.requests] == [None, "k", "k", "c2", "c2"]
    assert len(retried) == 4


def test_it_fails_over_and_in_the_end_gives_up(scripted):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down, up = f"http://127.0.0.1:{deaf.getsockname()[1]}", scripted(answer(200, NONE_YET))
        assert Client([down, f"{up.url}/behind/"], "t").list_subscriptions() == []
        assert up.requests[0][0] == "/behind/v1/subscriptions"
        with pytest.raises(ApiError, match=r"unavailable.*refused"):
            read(Client(down, "t", retry_for=0.05))


def test_an_expired_token_is_renewed_but_not_for_ever(scripted):
    expired, refused = event("error", fault("permission_denied")), answer(401, fault("permission_denied"))
    server, numbers = scripted(stream(row(1), expired), refused, stream(row(2), CAUGHT_UP), refused), count()
    client = Client(server.url, lambda: f"t{next(numbers)}\n")
    assert read(client) == [1, 2]
    with pytest.raises(ApiError, match="permission_denied"):
        read(client)
    assert [token for _, token, _ in server.requests] == [f"Bearer t{n}" for n in range(5)]
    with pytest.raises(ApiError, match="permission_denied"):
        read(Client(scripted(stream(expired)).url, "fixed"))


def test_a_redirect_is_not_followed(scripted):
    elsewhere = scripted(answer(200, NONE_YET))
    server = scripted(answer(307, "", f"Location: {elsewhere.url}\r\n"))
    with pytest.raises(ApiError, match="redirects"):
        Client(server.url, "t").list_subscriptions()
    assert (len(server.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize("raw", [answer(200, "<html>"), answer(404, "<html>"), answer(200, [1])])
@pytest.mark.parametrize("ask", [read, Client.capabilities])
def test_another_kind_of_server_is_an_error(scripted, raw, ask):
    with pytest.raises(ApiError, match="does not answer as Tailwatch"):
        ask(Client(scripted(raw).url, "t"))


def test_what_may_have_taken_effect_is_not_sent_again(scripted):
    server = scripted(answer(429, fault("resource_limit", True)), b"")
    with pytest.raises(ApiError, match="unavailable"):
        Client(server.url, "t").delete_subscription("s")
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:1",
        "ftp://x",
        "http://",
        "http://x:y",
        "http://u:hunter2@x",
        "http://a b",
        "http://x:99999",
        "http://a..b",
    ],
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(ApiError, match="invalid_parameter") as error:
        Client(url, "t")
    assert "hunter2" not in str(error.value)


def test_a_bad_token_is_not_sent_or_quoted(scripted):
    server = scripted(b"")
    with pytest.raises(ApiError, match="invalid_parameter") as error:
        Client(server.url, "hunter2\r\nX: y").capabilities()
    assert "hunter2" not in str(error.value) and not server.requests


def test_pauses_grow_to_a_ceiling_and_differ():
    pauses = list(islice(pauses_for(None), 20))
    assert pauses[0] <= 0.1 and all(5 <= each <= 10 for each in pauses[10:]) and len(set(pauses)) == 20


def test_only_a_line_feed_ends_a_line_of_an_event(scripted):
    text = "a\u2028b\x85c"
    raw = row(1).replace(b"{}", json.dumps({"text": text}, ensure_ascii=False).encode())
    server = scripted(stream(*(bytes([byte]) for byte in raw), CAUGHT_UP))
    (delivery,) = Client(server.url, "t").subscribe("from events", follow=False, silence=30)
    assert delivery.row == {"text": text}


def test_a_proxy_in_the_environment_is_not_used(scripted, monkeypatch):
    proxy, server = scripted(b""), scripted(answer(200, NONE_YET))
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert Client(server.url, "t", retry_for=0).list_subscriptions() == proxy.requests == []


def test_a_server_that_does_not_answer_times_out():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(ApiError, match="timed out"):
        Client(f"http://127.0.0.1:{mute.getsockname()[1]}", "t", timeout=0.05, retry_for=0).capabilities()


def test_fields_and_values_that_a_newer_server_adds_are_accepted(scripted):
    exhibit = {"eventId": "e", "status": "archived", "event": None, "later": 1}
    server = scripted(answer(200, {"evidence": [exhibit], "later": 1}), answer(400, fault("novel", later=1)))
    insights = Client(server.url, "t").insights
    assert [each.status for each in insights.evidence("a")] == ["archived"]
    with pytest.raises(ApiError, match="novel: because"):
        insights.evidence("a")
