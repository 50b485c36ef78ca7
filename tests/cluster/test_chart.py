"""What the chart makes of its values, and what it lets each part do."""

import pytest
import yaml

from tests.cluster.release import AGENTS, CHART, NAME

REQUIRED = {"image": "ours:1", "registry": "registry.test", "keysSecret": "keys"}


def render(cluster, **values):
    """The objects by kind and name. The API server must accept them."""
    given = yaml.dump(REQUIRED | values)
    command = ("template", "x", CHART, "--kube-version", "1.34.0", "--values", "-")
    objects = list(filter(None, yaml.safe_load_all(cluster.run("helm", *command, input=given))))
    own = [each for each in objects if each["metadata"].get("namespace") != "x-agents"]
    cluster.kubectl("create", "--dry-run=server", "--filename", "-", input=yaml.dump_all(own))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        *(({name: ""}, f"Set {name} to") for name in REQUIRED),
        ({"agents": {"namespace": "default"}}, "could read the bot's keys"),
        ({"settings": {"SELFWRIGHT_SANDBOX": "docker"}}, "Take SELFWRIGHT_SANDBOX out"),
        ({"redis": {"service": {"type": "NodePort"}}}, "Set redis.allowFrom"),
    ],
)
def test_a_missing_or_unsafe_value_is_refused_with_advice(cluster, values, advice):
    with pytest.raises(AssertionError, match=advice):
        render(cluster, **values)


def test_a_companys_own_redis_certificates_and_registry_login(cluster):
    objects = render(
        cluster,
        redis={"urlSecret": "our-redis"},
        caBundleConfigMap="our-certificates",
        pullSecret="our-login",
        bot={"monitorFrom": [{"podSelector": {}}]},
        settings={"SELFWRIGHT_CONTEXT_TOKENS": 1_000_000, "SELFWRIGHT_SELF_APPROVAL": False},
    )
    assert not [name for kind, name in objects if kind == "Secret" or "redis" in name]
    for name in ("x-bot", "x-workers"):
        pod = objects["Deployment", name]["spec"]["template"]["spec"]
        [container] = pod["containers"]
        env = {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}
        assert env["REDIS_URL"] == {"secretKeyRef": {"name": "our-redis", "key": "url"}}
        assert env["SELFWRIGHT_CONTEXT_TOKENS"] == "1000000"
        assert env["SELFWRIGHT_SELF_APPROVAL"] == "false"
        assert env["SELFWRIGHT_PULL_SECRET"] == pod["imagePullSecrets"][0]["name"] == "our-login"
        assert env["SSL_CERT_FILE"] == env["SELFWRIGHT_CA_BUNDLE"] == "/certificates/ca-bundle.crt"
        assert {"name": "certificates", "configMap": {"name": "our-certificates"}} in pod["volumes"]


def test_pods_are_let_in_at_the_canary_and_only_their_own_policy_stops_them(cluster):
    """The test cluster enforces only the agents' side, so the bot's is checked as it is written."""
    objects = render(cluster)
    [let_in] = objects["NetworkPolicy", "x-bot"]["spec"]["ingress"]
    [let_out] = objects["NetworkPolicy", "only-the-bot"]["spec"]["egress"]
    agents = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "x-agents"}}}
    [link] = let_out["ports"]
    assert agents in let_in["from"] and let_in["ports"] == [link, {"port": link["port"] + 1}]


def test_an_uninstall_leaves_the_data_and_keeps_pods_closed(cluster):
    kept = {
        kind_and_name
        for kind_and_name, each in render(cluster).items()
        if (each["metadata"].get("annotations") or {}).get("helm.sh/resource-policy") == "keep"
    }
    claim, namespace = ("PersistentVolumeClaim", "x-bot"), ("Namespace", "x-agents")
    assert kept == {claim, namespace, ("NetworkPolicy", "only-the-bot")}


def test_only_the_workers_have_a_token_and_it_is_for_the_agents_namespace(cluster, release):
    pods = cluster.list("pods", NAME)

    def having(text):
        found = [each["metadata"]["labels"] for each in pods if text in str(each["spec"])]
        return [labels["app.kubernetes.io/component"] for labels in found]

    assert (having("serviceAccountToken"), having("'keys'")) == (["workers"], ["bot"])

    def rights(namespace):
        account = f"--as=system:serviceaccount:{NAME}:{NAME}-workers"
        listed = cluster.kubectl("auth", "can-i", "--list", "--namespace", namespace, account)
        rows = [line.split() for line in listed.splitlines()[1:] if not line.startswith(" ")]
        return {row[0]: " ".join(row[3:]) for row in rows if not row[0].startswith("selfsubject")}

    assert rights(NAME) == {}
    assert rights(AGENTS).keys() == {"pods", "persistentvolumeclaims", "secrets", "events"}
    assert rights(AGENTS)["secrets"] == "[create]"
