"""The API server, for one namespace.

Objects travel as plain JSON. The client's classes for them would take another 20 MB in each
worker, and make a long list slow.
"""

import functools
import json
import logging
import os
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Literal

from urllib3.exceptions import HTTPError

from selfwright_workers.jobs import JobFailed, Outage

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

log = logging.getLogger(__name__)

Json = dict[str, Any]
Resource = Literal["pods", "secrets", "persistentvolumeclaims", "events"]

_SECONDS = (3.0, 15.0)  # To connect, and to answer.
_NO_ANSWER = "The Kubernetes API server does not answer. Check the cluster."


@functools.cache
def load_client() -> "ApiClient":
    """It opens no connection, so it can be loaded before a fork."""
    try:
        from kubernetes import client, config
    except ImportError:
        raise JobFailed(
            "The workers lack the Kubernetes client. Install Selfwright with its extra: "
            "pip install '.[kubernetes]'"
        ) from None
    configuration = client.Configuration(retries=0)  # The bot repeats the whole job.
    try:
        if file := os.environ.get("KUBECONFIG"):
            config.load_kube_config(file, client_configuration=configuration, persist_config=False)
        else:
            config.load_incluster_config(configuration)
            configuration.proxy = None  # A company's proxy is for what lies outside the cluster.
    except (config.ConfigException, OSError) as error:
        raise JobFailed(
            "The workers have no credentials for Kubernetes. Run them in the cluster with a "
            "service account, or set KUBECONFIG.",
            str(error),
        ) from None
    return client.ApiClient(configuration)


class Api:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self.now = datetime.now(UTC)  # At the last answer, by the clock that stamps objects.

    def create(self, resource: Resource, manifest: Json) -> Json | None:
        """None if one of that name exists."""
        return self._request("POST", resource, body=manifest, harmless=409)

    def get(self, resource: Resource, name: str) -> Json | None:
        return self._request("GET", f"{resource}/{name}", harmless=404)

    def delete(self, resource: Resource, name: str) -> None:
        """Never by force: a pod must stay on record until its node has seen it end."""
        self._request("DELETE", f"{resource}/{name}", harmless=404)

    def find(self, resource: Resource, *, labels: str = "", fields: str = "") -> list[Json]:
        query = [("labelSelector", labels), ("fieldSelector", fields)]
        found = self._request("GET", resource, query=query)
        return found["items"] if found else []

    def _request(
        self,
        method: str,
        path: str,
        *,
        query: list[tuple[str, str]] | None = None,
        body: Json | None = None,
        harmless: int | None = None,
    ) -> Json | None:
        client = load_client()
        from kubernetes.client.exceptions import ApiException

        request = client.param_serialize(
            method,
            f"/api/v1/namespaces/{self._namespace}/{path}",
            query_params=query,
            header_params={"Accept": "application/json", "Content-Type": "application/json"},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            response = client.call_api(*request, _request_timeout=_SECONDS)
            text = response.read().decode(errors="replace")
        except (HTTPError, ApiException, OSError) as error:
            log.warning("%s", error)  # Too technical for the chat, where a failure is shown.
            raise Outage(_NO_ANSWER) from None
        if date := response.headers.get("Date"):
            self.now = parsedate_to_datetime(date)
        if response.status == harmless:
            return None
        if response.status >= 300:
            raise refusal(response.status, text)
        return dict(json.loads(text))


def refusal(status: int, answer: str) -> JobFailed:
    try:
        said = str(json.loads(answer)["message"])[:500]
    except (ValueError, KeyError, TypeError):  # From a load balancer.
        said = answer[:500]
    if status >= 500 or status in (408, 409, 429):
        return Outage(_NO_ANSWER, said)
    if "exceeded quota" in said:
        return JobFailed("The agents' namespace has used up its quota. Raise that.", said)
    # A server that has just started refuses everyone, until it has read the roles.
    if status == 401 or "cannot " in said:
        return Outage("Kubernetes refuses the workers. Check their credentials and Role.", said)
    return JobFailed("Kubernetes refused.", said)
