"""The options in the deployment files are ones that `fenlei serve` accepts."""

import re
from pathlib import Path

import pytest

from fenlei_cli.commands.serve import serve

DEPLOY = Path(__file__).parents[2] / "deploy"


def parsed(arguments):
    return serve.parse_args(arguments, exit_on_error=False)[1].arguments


def test_the_sample_config():
    arguments = parsed(["--config", str(DEPLOY / "fenlei.toml")])
    assert (arguments["workers"], arguments["network"].metrics_port) == (2, 9090)


def test_the_manifest_probes_the_ports_that_the_image_opens(monkeypatch):
    yaml = pytest.importorskip("yaml")
    for name, value in re.findall(
        r"(FENLEI_\w+)=(\S+)", (DEPLOY / "Dockerfile").read_text("utf-8")
    ):
        monkeypatch.setenv(name, value)
    deployment, _ = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text("utf-8"))
    pod = deployment["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    arguments = parsed(container["args"])
    options = arguments["network"]
    assert (
        options.host == "0.0.0.0" and arguments["access"].token_file and arguments["tls"].tls_cert
    )
    opened = [options.port, options.health_port, options.metrics_port]
    assert [port["containerPort"] for port in container["ports"]] == opened
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["grpc"]["port"] == options.health_port
    assert pod["terminationGracePeriodSeconds"] > options.drain_seconds
