import socket

import pytest
from typer.testing import CliRunner

from cambium.base.errors import CambiumError
from cambium.cli.commands import app
from cambium.servers.http.connections import listen
from cambium.servers.http.settings import http_settings_from
from tests.servers.http.conftest import TOKENS, InThread


@pytest.fixture
def binds(monkeypatch):
    """The addresses that would have been bound. None is."""
    asked = []

    def bind(self, address):
        asked.append(address)
        raise OSError(0, "not bound in a test")

    monkeypatch.setattr(socket.socket, "bind", bind)
    return asked


@pytest.mark.parametrize("text", ["a:one,b:t:wo", " a : one , b:t:wo, ", "a:one\r\nb:t:wo\r\n", "a:one,b:t:wo,a:one"])
def test_tokens_read_the_same_however_they_are_spaced(text):
    settings = http_settings_from({"CAMBIUM_HTTP_TOKENS": text})
    assert [(agent, secret.get_secret_value()) for agent, secret in settings.tokens] == [("a", "one"), ("b", "t:wo")]
    assert "t:wo" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s3cret", "entry 1 is not of the form agent:token"),
        ("a:one,:s3cret", "entry 2 is not of the form"),
        ("s3cret:", "entry 1 is not of the form"),
        ("a:s3cret b:two", "has a space"),
        ("a:s3cret;b:two", "semicolon"),
        ('"a:s3cret"', "quote"),
        ("a:s3cretß", "non-ASCII"),
        ("a:s3cret,b:s3cret", "entry 2 has the same token as another agent"),
        (" , ", "no agent:token pair"),
    ],
)
def test_malformed_tokens_are_refused_without_being_shown(text, cause):
    with pytest.raises(CambiumError, match=f"CAMBIUM_HTTP_TOKENS: .*{cause}") as refusal:
        http_settings_from({"CAMBIUM_HTTP_TOKENS": text})
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("text", ["bot-a:read+team+org", " bot-a : Org + TEAM read ,\r\n"])
def test_limits_read_the_same_however_they_are_typed_and_leave_other_agents_alone(text):
    settings = http_settings_from({"CAMBIUM_HTTP_TOKENS": TOKENS, "CAMBIUM_HTTP_ACCESS": text})
    assert settings.access_of("bot-a") == ({"team", "org"}, True, None)
    assert settings.access_of("bot-b") == ({"local", "team", "org"}, False, None)


@pytest.mark.parametrize(
    "text", ["bot-a:read+project=Web Shop+project=org", "bot-a: Project = org +project=Web Shop+ read"]
)
def test_a_project_keeps_its_name_whatever_that_is(text):
    settings = http_settings_from({"CAMBIUM_HTTP_TOKENS": TOKENS, "CAMBIUM_HTTP_ACCESS": text})
    assert settings.access_of("bot-a") == ({"local", "team", "org"}, True, {"Web Shop", "org"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bot-a:raed", "entry 1 is not of the form"),
        ("bot-a:read+project=", "entry 1 is not of the form"),
        ("bot-a:projects=shop", "entry 1 is not of the form"),
        ("bot-a:project=shop,billing", "entry 2 is not of the form"),
        ("bot-a:", "entry 1 is not of the form"),
        ("bot-a:team,org", "entry 2 is not of the form"),
        ("bot-a:team,bot-a:read", "entry 2 names an agent again"),
        ("bot-c:read", "entry 1 names no agent"),
    ],
)
def test_a_limit_that_would_not_hold_is_refused(text, cause):
    with pytest.raises(CambiumError, match=f"CAMBIUM_HTTP_ACCESS: {cause}"):
        http_settings_from({"CAMBIUM_HTTP_TOKENS": TOKENS, "CAMBIUM_HTTP_ACCESS": text})


@pytest.mark.parametrize("text", ["kb.example.com", "KB.Example.com.:8443", " https://kb.example.com/mcp "])
def test_a_public_name_may_be_typed_as_a_url(text):
    assert http_settings_from({"CAMBIUM_HTTP_PUBLIC_NAME": text}).public_names == ("kb.example.com",)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CAMBIUM_HTTP_PUBLIC_NAME", "*.example.com"),
        ("CAMBIUM_HTTP_PUBLIC_NAME", "a.example.com b.example.com"),
        ("CAMBIUM_HTTP_MAX_BODY_BYTES", "0"),
        ("CAMBIUM_HTTP_MAX_BODY_BYTES", "1MB"),
        ("CAMBIUM_HTTP_RATE_PER_MINUTE", "-1"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(CambiumError, match=name):
        http_settings_from({name: value})


@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::", "[::]", "192.0.2.1"])
def test_binding_beyond_loopback_without_tokens_is_refused(world, binds, host):
    done = CliRunner().invoke(app, ["serve", "--http", "--host", host])
    assert (done.exit_code, binds) == (1, [])
    assert "without tokens" in done.stderr and "CAMBIUM_HTTP_TOKENS" in done.stderr


def test_tokens_allow_a_wider_bind_and_the_default_is_loopback(world, binds):
    CliRunner().invoke(app, ["serve", "--http"])
    CliRunner().invoke(app, ["serve", "--http", "--host", "0.0.0.0"], env={"CAMBIUM_HTTP_TOKENS": TOKENS})
    assert binds == [("127.0.0.1", 8765), ("0.0.0.0", 8765)]


def test_a_port_in_use_is_a_clear_error():
    with listen("127.0.0.1", 0, has_tokens=False) as taken, pytest.raises(CambiumError, match="another --port"):
        listen("127.0.0.1", taken.getsockname()[1], has_tokens=False)


@pytest.mark.parametrize("option", [["--port", "9"], ["--host", "localhost"], ["--writable"], ["--workers", "2"]])
def test_http_options_without_http_are_bad_usage(option):
    assert CliRunner().invoke(app, ["serve", *option]).exit_code == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "the working folder is not a git clone"),
        ({"CAMBIUM_ORG_REPO": "mistyped"}, "mistyped is not a git clone"),
        ({"CAMBIUM_REPO": "billing", "CAMBIUM_AGENT_ID": ""}, "CAMBIUM_HTTP_TOKENS, or CAMBIUM_AGENT_ID"),
        ({"CAMBIUM_SYNC_SECONDS": "soon"}, "CAMBIUM_SYNC_SECONDS"),
    ],
)
def test_a_server_that_could_answer_nothing_does_not_start(world, settings, cause):
    world.project("billing")
    with pytest.raises(CambiumError, match=cause):
        InThread(world, None, **settings)
