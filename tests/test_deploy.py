"""The files that deploy the service agree with their schemas, the settings and the dependencies."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import validate
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from service.settings import Settings

ROOT = Path(__file__).parents[1]
VARIABLES = {f"LDSFIT_{name.upper()}" for name in Settings.model_fields}


@pytest.mark.parametrize("form", ["embedded", "cluster"])
def test_the_manifests_keep_to_the_schemas_and_their_parts_find_each_other(form):
    text = (ROOT / "deploy" / "kubernetes" / f"{form}.yaml").read_text()
    objects = list(yaml.safe_load_all(text))
    for each in objects:
        validate(each, "1.33", strict=True)
    assert set(re.findall(r"LDSFIT_\w+", text)) <= VARIABLES | {"LDSFIT_SECRETS_DIR"}
    pods = [each["spec"]["template"] for each in objects if "template" in each.get("spec", {})]
    for service in (each["spec"] for each in objects if each["kind"] == "Service"):
        (pod,) = (pod for pod in pods if pod["metadata"]["labels"] == service["selector"])
        assert service["ports"][0]["targetPort"] == pod["spec"]["containers"][0]["ports"][0]["name"]


def test_compose_passes_every_setting_and_limits_every_container():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    fixed = {"LDSFIT_HOST", "LDSFIT_PORT", "LDSFIT_DATA_DIR", "LDSFIT_KEY_FILE"}
    for name in "ldsfit", "api", "worker":
        assert VARIABLES - set(services[name]["environment"]) <= fixed
    assert len({each["image"] for each in services.values() if "build" in each}) == 1
    assert all(each["mem_limit"] and each["healthcheck"] for each in services.values())


def test_the_lock_file_meets_the_dependencies_and_names_no_host():
    """If this fails, run `make lock`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    text = (ROOT / "deploy" / "requirements.lock").read_text()
    locked = dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))
    for wanted in map(Requirement, project["dependencies"] + project["optional-dependencies"]["cluster"]):
        assert locked[canonicalize_name(wanted.name)] in wanted.specifier
    assert "://" not in text
