"""Prints the iptables rules that enforce one namespace's NetworkPolicies inside each of its pods.

Its input is the cluster's policies, pods and Services, as kubectl's JSON. It knows only what the
chart's policy for agents uses, and fails on anything else.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]


def addresses(peer: Object, objects: list[Object]) -> Iterator[str]:
    """Services count too, since the rules see an address before the node translates it."""
    if "ipBlock" in peer:
        yield peer["ipBlock"]["cidr"]
        return
    namespace = peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"]
    wanted = peer["podSelector"]["matchLabels"].items()
    for each in objects:
        if each["metadata"]["namespace"] != namespace:
            continue
        if each["kind"] == "Service" and wanted <= each["spec"].get("selector", {}).items():
            yield each["spec"]["clusterIP"]
        if each["kind"] == "Pod" and wanted <= each["metadata"].get("labels", {}).items():
            yield from (address["ip"] for address in each["status"].get("podIPs", ()))


def rules(namespace: str, objects: list[Object]) -> Iterator[str]:
    policies = [
        each["spec"]
        for each in objects
        if (each["kind"], each["metadata"]["namespace"]) == ("NetworkPolicy", namespace)
    ]
    if not policies or any(each["podSelector"] or each.get("ingress") for each in policies):
        sys.exit(f"Give {namespace} a NetworkPolicy for all of its pods, with no ingress rules.")
    closed = {direction for each in policies for direction in each["policyTypes"]}
    yield "*filter"
    for direction, chain, device in (("Ingress", "INPUT", "-i"), ("Egress", "OUTPUT", "-o")):
        yield f":{chain} {'DROP' if direction in closed else 'ACCEPT'}"
        yield f"-A {chain} {device} lo -j ACCEPT"
        yield f"-A {chain} -m conntrack --ctstate ESTABLISHED -j ACCEPT"
    for rule in (rule for each in policies for rule in each.get("egress", ())):
        for address in (address for peer in rule["to"] for address in addresses(peer, objects)):
            for port in rule["ports"]:
                to = f"-d {address} -p {port['protocol']} --dport {port['port']}"
                yield f"-A OUTPUT {to} -j ACCEPT"
    yield "COMMIT"


if __name__ == "__main__":
    print("\n".join(rules(sys.argv[1], json.load(sys.stdin)["items"])))
