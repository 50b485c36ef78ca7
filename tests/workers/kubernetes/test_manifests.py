import json

import pytest

from selfwright_workers.jobs import PodAccess, Start, VolumeName
from selfwright_workers.revision import Revision
from selfwright_workers.sandboxes.kubernetes import manifests
from selfwright_workers.sandboxes.kubernetes.manifests import VOLUME_LABEL, PodManifests
from selfwright_workers.settings import WorkerSettings

SETTINGS = WorkerSettings(
    registry="registry.example.com",
    pod_image="registry.example.com/selfwright:1",
    pull_secret="login",
    runtime_class="gvisor",
    storage_class="disks",
    team_storage_class="files",
)
ACCESS = PodAccess(credential="the-credential", authority="the-authority")
DIGEST = f"sha256:{'a' * 64}"
TEAM, ANN = VolumeName(agent="main"), VolumeName(agent="main", space="ann")


def made(**settings):
    return PodManifests(SETTINGS.model_copy(update=settings), "10.0.0.1:7443", "x1")


def agent(settings=None, **fields):
    usual = {"name": "main", "boot": "b1", "revision": Revision(files={}), "image": DIGEST}
    return made(**settings or {}).agent(
        Start(sandbox="kubernetes", access=ACCESS, **usual | fields)
    )


def folders(pod):
    """Where the agent's container has a claim, or can write."""
    claims = {manifests.claim_name(SETTINGS, each): each.space or "team" for each in (TEAM, ANN)}
    sources = {
        each["name"]: claims.get(each.get("persistentVolumeClaim", {}).get("claimName"), "memory")
        for each in pod["spec"]["volumes"]
    }
    return {
        each["mountPath"]: f"{sources[each['name']]}/{each['subPath']}" + " ro" * each["readOnly"]
        for each in pod["spec"]["containers"][0]["volumeMounts"]
        if sources[each["name"]] != "memory" or not each["readOnly"]
    }


@pytest.mark.parametrize(
    "pod", [agent(), made().keeper(ANN, ACCESS), made().canary()], ids=["agent", "keeper", "canary"]
)
def test_every_pod_is_confined_and_holds_no_credential(pod):
    spec = pod["spec"]
    assert not spec["automountServiceAccountToken"] and not spec["enableServiceLinks"]
    assert (spec["dnsPolicy"], spec["runtimeClassName"]) == ("None", "gvisor")
    assert spec["imagePullSecrets"] == [{"name": "login"}]
    assert spec["securityContext"]["runAsUser"] == spec["securityContext"]["runAsGroup"] == 10001
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    assert ACCESS.credential not in json.dumps(pod)


def test_only_the_sidecar_gets_the_secret_which_goes_with_its_pod():
    pod = agent()
    [sidecar], [runner] = pod["spec"]["initContainers"], pod["spec"]["containers"]
    secret = manifests.secret({"metadata": pod["metadata"] | {"uid": "u1"}}, ACCESS)
    assert sidecar["envFrom"] == [{"secretRef": {"name": secret["metadata"]["name"]}}]
    assert secret["metadata"]["ownerReferences"][0]["uid"] == "u1"
    assert "envFrom" not in runner and "shareProcessNamespace" not in pod["spec"]
    assert runner["image"] == f"registry.example.com/selfwright-agents@{DIGEST}"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"draft": True}, {"/workspace": "team/workspace", "/draft": "team/draft"}),
        ({"space": "ann"}, {"/workspace": "ann/workspace", "/team": "team/workspace ro"}),
        (
            {"space": "ann", "settings": {"team_storage_class": None}},
            {"/workspace": "ann/workspace"},
        ),
        ({"workspace": False, "draft": True}, {"/workspace": "memory/", "/draft": "memory/draft"}),
        (
            {"workspace": False, "space": "ann", "server": "crm"},
            {"/workspace": "memory/", "/state": "ann/servers/crm/state"},
        ),
    ],
    ids=["builder", "private", "no shared class", "trial", "server"],
)
def test_a_pod_gets_only_its_own_folders(fields, expected):
    assert folders(agent(**fields)) == expected | {"/tmp": "memory/"}


def test_all_that_write_a_claim_must_share_a_node():
    own = {VOLUME_LABEL: manifests.claim_name(SETTINGS, ANN)}
    server = agent(space="ann", workspace=False, server="crm")
    for pod in (agent(space="ann"), server, made().keeper(ANN, ACCESS)):
        [[term]] = pod["spec"]["affinity"]["podAffinity"].values()
        assert term["labelSelector"] == {"matchLabels": own}
        assert own.items() <= pod["metadata"]["labels"].items()
    assert "affinity" not in agent(workspace=False)["spec"]


def test_only_the_teams_claim_is_shared_and_no_two_spaces_have_one_name():
    specs = [manifests.claim(SETTINGS, each)["spec"] for each in (TEAM, ANN)]
    assert [(each["storageClassName"], *each["accessModes"]) for each in specs] == [
        ("files", "ReadWriteMany"),
        ("disks", "ReadWriteOnce"),
    ]
    alike = (ANN, VolumeName(agent="main-ann"), VolumeName(agent="main.ann"), TEAM)
    assert len({manifests.claim_name(SETTINGS, each) for each in alike}) == len(alike)
