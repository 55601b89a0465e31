"""The service behind nginx on loopback, with TLS and a path prefix."""

import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from benchmarks.service import until
from tests.service.conftest import log_in

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
    "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
)
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        location /eval/ {{
            proxy_pass {upstream}/;
            client_max_body_size 512k;
        }}
    }}
}}
"""

pytestmark = pytest.mark.skipif(
    not (NGINX and shutil.which("openssl")), reason="needs nginx and openssl"
)


@pytest.fixture
def url(server, tmp_path, monkeypatch):
    subprocess.run(CERTIFICATE.split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    config = tmp_path / "nginx.conf"
    config.write_text(CONFIG.format(port=port, upstream=server.url, temporary=temporary))
    with subprocess.Popen([NGINX, "-p", tmp_path, "-c", config, "-e", "stderr"]) as nginx:
        try:
            until((tmp_path / "nginx.pid").exists)  # it is written once the port is bound
            yield f"https://127.0.0.1:{port}/eval"
        finally:
            nginx.terminate()


def test_submit_goes_through_the_proxy(url, cli, replies, tmp_path):
    command = f"submit --url {url} --task personachat --sample --metrics f1 --predictions"
    outcome = cli(command, replies(21))
    assert (outcome.code, f"{url}/jobs/" in outcome.err.replace("\n", "")) == (0, True), outcome.err
    (tmp_path / "big.txt").write_text("x" * 600_000)
    assert "A proxy in front of" in cli(command, "big.txt").err


def test_every_page_works_under_the_prefix(url, server, page, team, replies):
    own, requested = team(server), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{url}/leaderboard")
    log_in(page, own.token)
    page.wait_for_url(f"{url}/leaderboard*")
    (cookie,) = page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/eval")

    page.get_by_role("link", name="Submit").click()
    page.locator("#subject").select_option("personachat")
    page.get_by_label("Predictions").set_input_files(replies(22))
    page.locator("[name=metrics]").fill("f1")
    page.get_by_label("bundled sample").check()
    page.get_by_role("button", name="Submit").click()
    page.locator("li.done").wait_for()

    page.get_by_role("link", name="API").click()
    page.get_by_text("Describe The Service").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text(own.name)
    assert all(address.startswith((f"{url}/", "data:")) for address in requested)
