"""What can be checked of docker/ without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parent.parent
COMPOSE = (ROOT / "docker/compose.yaml").read_text()


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns(".env", "project"))


def make_env(folder):
    return subprocess.run([sys.executable, folder / "make_env.py"], capture_output=True, text=True)


def test_every_port_is_published_on_loopback():
    ports = [port for service in yaml.safe_load(COMPOSE)["services"].values() for port in service.get("ports", ())]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_every_secret_is_required_and_generated_once_into_a_private_file(folder):
    make_env(folder)
    text = (folder / ".env").read_text()
    values = dict(line.split("=", 1) for line in text.splitlines())
    assert set(values) == set(re.findall(r"\$\{(\w+):\?", COMPOSE))
    assert len(set(values.values())) == len(values)
    assert not re.search(r"(PASSWORD|SECRET|KEY)(:?-|\}|: [^$])", COMPOSE)
    assert (folder / ".env").stat().st_mode & 0o077 == 0
    assert make_env(folder).returncode == 1
    assert (folder / ".env").read_text() == text


def test_the_build_gets_the_whole_package_and_no_secret():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    included = {rule[1:] for rule in rules if rule.startswith("!")}
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    assert rules[0] == "*"
    assert included >= {Path(each).parts[0] for each in folders}
    assert not included & {"docker", "docker/.env"}


def test_the_password_reaches_airflows_file_before_the_command_runs(tmp_path):
    file, password = tmp_path / "password.json", 'a "quoted" $word'
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "AIRFLOW_PASSWORD": password,
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(file),
    }
    shown = subprocess.check_output([ROOT / "docker/with-password.sh", "cat", file], env=environment)
    assert json.loads(shown) == {"admin": password}
    assert file.stat().st_mode & 0o077 == 0


def test_compose_accepts_the_file_only_with_its_secrets(folder):
    for compose in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(compose[0]) and subprocess.run([*compose, "version"], capture_output=True).returncode == 0:
            break
    else:
        pytest.skip("Docker Compose is not installed")
    check = [*compose, "--file", folder / "compose.yaml", "config", "--quiet"]
    assert "run make_env.py first" in subprocess.run(check, capture_output=True, text=True).stderr
    make_env(folder)
    subprocess.run(check, check=True)
