"""Which CA certificates a download trusts, against a stand-in for the hub with TLS, on loopback."""

import shlex
import shutil
import ssl
import subprocess

import pytest
from driver import TARN, error_of, tarn
from stand_in_hub import NAME, Hub, tiny_folder

UNSET = {"CURL_CA_BUNDLE": "", "SSL_CERT_FILE": "", "SSL_CERT_DIR": ""}
SYSTEM_FILES = {
    "Debian and Arch": "/etc/ssl/certs/ca-certificates.crt",
    "Fedora": "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "RHEL": "/etc/pki/tls/certs/ca-bundle.crt",
    "SUSE": "/etc/ssl/ca-bundle.pem",
    "OpenSSL": "/etc/ssl/cert.pem",
}


def self_signed(folder):
    """The certificate, in a folder that SSL_CERT_DIR can name. Its key is beside it."""
    if shutil.which("openssl") is None:
        pytest.skip("needs openssl")
    request = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out ca.pem"
    )
    for command in (request, "rehash ."):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def fetch(certificate, tmp_path):
    """Downloads the model. With `etc`, a shell command, it does so under an empty /etc which that command fills."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key"))
    hub = Hub()
    hub.socket = context.wrap_socket(hub.socket, server_side=True)
    hub.url = hub.url.replace("http:", "https:")
    hub.publish(tiny_folder())

    def run(etc=None, **variables):
        env = hub.environment(tmp_path / "home") | UNSET | {name: str(value) for name, value in variables.items()}
        arguments = ["models", "fetch", "-q", NAME]
        if etc is None:
            return tarn(*arguments, env=env)
        if subprocess.run("unshare -rm mount -t tmpfs none /etc", shell=True, capture_output=True).returncode != 0:
            pytest.skip("needs a mount namespace")
        script = f'mount -t tmpfs none /etc && {etc} && exec "$0" "$@"'
        return tarn("-rm", "sh", "-c", script, TARN, *arguments, program="unshare", env=env)

    with hub:
        yield run


def place(certificate, path):
    return shlex.join(["install", "-D", str(certificate), path])


@pytest.mark.parametrize("system", SYSTEM_FILES)
def test_each_systems_own_are_found(fetch, certificate, system):
    result = fetch(etc=place(certificate, SYSTEM_FILES[system]))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("etc", [None, "true"], ids=["beside the system's", "alone"])
@pytest.mark.parametrize("variable", UNSET)
def test_a_variable_names_others(fetch, certificate, variable, etc):
    result = fetch(etc=etc, **{variable: certificate.parent if variable.endswith("DIR") else certificate})
    assert result.returncode == 0, result.stderr


def test_a_named_file_replaces_the_systems(fetch, certificate, tmp_path):
    etc, other = place(certificate, SYSTEM_FILES["SUSE"]), self_signed(tmp_path)
    assert "cannot be verified" in error_of(fetch(etc=etc, SSL_CERT_FILE=other))
    assert "cannot be verified" in error_of(fetch(SSL_CERT_FILE=certificate, CURL_CA_BUNDLE=other))


def test_an_unknown_signer_is_refused(fetch):
    error = error_of(fetch())
    assert "certificate cannot be verified" in error
    assert "CURL_CA_BUNDLE" in error


def test_having_none_is_explained(fetch, tmp_path):
    assert "this system has no CA certificates; install the package ca-certificates" in error_of(fetch(etc="true"))
    missing = tmp_path / "missing.pem"
    assert f"cannot read CA certificates from {missing}" in error_of(fetch(SSL_CERT_FILE=missing))
