"""Who may do what. A policy has the form of GraphQL's `PolicyUpdateInput`."""

from collections.abc import Iterable
from dataclasses import dataclass

from tests.support.datahub.gms.registry import type_of

SYSTEM = "urn:li:corpuser:__datahub_system"
ROOT = "urn:li:corpuser:datahub"

Resource = tuple[str, str]  # an entity type, and a URN or ""

# Any one privilege of a set will do [PoliciesConfig.java].
_READ = {"VIEW_ENTITY_PAGE", "GET_ENTITY_PRIVILEGE", "EDIT_ENTITY", "DELETE_ENTITY"}
_READ_BY_TYPE = {
    "structuredProperty": {"VIEW_ENTITY_PAGE", "MANAGE_STRUCTURED_PROPERTIES"},
    "dataHubSecret": {"MANAGE_SECRETS"},
}
_UPDATE_BY_TYPE = {
    "corpuser": {"MANAGE_USERS_AND_GROUPS", "UPDATE_USERS_AND_GROUPS", "UPDATE_USERS"},
    "corpGroup": {"MANAGE_USERS_AND_GROUPS", "UPDATE_USERS_AND_GROUPS", "UPDATE_GROUPS"},
    "dataHubPolicy": {"MANAGE_POLICIES"},
    "dataHubSecret": {"MANAGE_SECRETS"},
    "globalSettings": {"MANAGE_GLOBAL_SETTINGS"},
    "structuredProperty": {"EDIT_ENTITY", "MANAGE_STRUCTURED_PROPERTIES"},
}
READ_RELATIONSHIPS = {"VIEW_ENTITY_PAGE", "GET_ENTITY_PRIVILEGE", "EDIT_ENTITY"}
READ_LINEAGE = {*_READ, "EDIT_LINEAGE"}
READ_TIMESERIES = {"GET_TIMESERIES_ASPECT_PRIVILEGE", "EDIT_ENTITY", "DELETE_ENTITY"}

_VIEW = "VIEW_ENTITY_PAGE SEARCH_PRIVILEGE GET_ENTITY_PRIVILEGE GET_TIMESERIES_ASPECT_PRIVILEGE"
_ADMINISTER = (
    "MANAGE_POLICIES MANAGE_USERS_AND_GROUPS MANAGE_STRUCTURED_PROPERTIES MANAGE_TAGS "
    "GET_METADATA_CHANGE_LOG_EVENTS GET_PLATFORM_EVENTS"
)
_EDITORS_TYPES = (
    "dataset chart dashboard dataFlow dataJob tag container domain glossaryTerm glossaryNode "
    "notebook dataProduct dataProcessInstance document"
)


def _policy(kind: str, privileges: str, actors: dict, field: str = "", values: str = "") -> dict:
    criteria = [{"field": field, "values": values.split(), "condition": "EQUALS"}]
    resources = {"resources": {"filter": {"criteria": criteria}}} if field else {}
    return {"type": kind, "privileges": privileges.split(), "actors": actors, **resources}


# Of the policies that a server starts with, the privileges that bear on the APIs here, and
# those of the Editor role that look as if they did [boot/policies.json].
_EVERYONE_VIEWS = _policy("METADATA", _VIEW, {"allUsers": True})
_ADMINS, _EDITORS = {"users": [ROOT], "roles": ["Admin"]}, {"roles": ["Editor"]}
_BUILT_IN = (
    _policy("PLATFORM", _ADMINISTER, _ADMINS),
    _policy("METADATA", f"{_VIEW} EDIT_ENTITY DELETE_ENTITY", _ADMINS),
    _policy("PLATFORM", "MANAGE_TAGS MANAGE_STRUCTURED_PROPERTIES MANAGE_DOCUMENTS", _EDITORS),
    _policy(
        "METADATA",
        f"{_VIEW} EDIT_ENTITY_TAGS EDIT_ENTITY_DOCS EDIT_ENTITY_DOC_LINKS EDIT_ENTITY_ASSERTIONS "
        "EDIT_ENTITY_INCIDENTS EDIT_ENTITY_PROPERTIES EDIT_DEPRECATION_PRIVILEGE",
        _EDITORS,
    ),
    _policy("METADATA", "EDIT_ENTITY", _EDITORS, "RESOURCE_TYPE", _EDITORS_TYPES),
    _policy("METADATA", _VIEW, {"roles": ["Reader"]}),
)


class Policies:
    def __init__(self, rest_authorization: bool, everyone_views: bool) -> None:
        self.rest_authorization = rest_authorization
        self.all = [*_BUILT_IN, *([_EVERYONE_VIEWS] if everyone_views else [])]
        self.roles: dict[str, str | None] = {}

    def granted(self, actor: str, resource: Resource | None) -> set[str]:
        """By policies alone, so the system user seems to lack much [DataHubAuthorizer.java]."""
        own_page = _READ if resource and resource[1] == actor else set()
        return own_page | {
            privilege
            for policy in self.all
            if policy.get("state") != "INACTIVE"
            and self._names(policy["actors"], actor)
            and _covers(policy, resource)
            for privilege in policy["privileges"]
        }

    def _names(self, actors: dict, actor: str) -> bool:
        return bool(
            actors.get("allUsers")
            or actor in (actors.get("users") or ())
            or self.roles.get(actor) in actors.get("roles", ())
        )


@dataclass(frozen=True)
class Session:
    """The checks of the REST APIs [AuthUtil.java]."""

    policies: Policies
    actor: str

    def may(self, any_of: set[str], resource: Resource | None = None) -> bool:
        if self.actor == SYSTEM or not self.policies.rest_authorization:
            return True
        return bool(any_of & self.policies.granted(self.actor, resource))

    def may_on_all(self, any_of: set[str], urns: Iterable[str]) -> bool:
        resources = [(type_of(urn), urn) for urn in urns] or [None]
        return all(self.may(any_of, resource) for resource in resources)

    def may_read(self, kind: str, urn: str = "") -> bool:
        return self.may(_READ_BY_TYPE.get(kind, _READ), (kind, urn))

    def may_update(self, urn: str) -> bool:
        return self.may(_UPDATE_BY_TYPE.get(type_of(urn), {"EDIT_ENTITY"}), (type_of(urn), urn))


def _covers(policy: dict, resource: Resource | None) -> bool:
    """A policy that names resources never meets a request that names none [PolicyEngine.java]."""
    chosen = policy.get("resources")
    if policy["type"] == "PLATFORM" or chosen is None:
        return True
    if resource is None:
        return False
    if chosen.get("filter"):
        return all(_meets(each, resource) for each in chosen["filter"].get("criteria") or ())
    listed = chosen.get("allResources") or resource[1] in (chosen.get("resources") or resource)
    return chosen.get("type", resource[0]) == resource[0] and listed


def _meets(criterion: dict, resource: Resource) -> bool:
    fields = {"TYPE": resource[0], "URN": resource[1]}
    found = fields.get(criterion["field"].upper().removeprefix("RESOURCE_"))
    if found is None:
        return False
    if criterion["condition"] == "STARTS_WITH":
        return found.startswith(tuple(criterion["values"]))
    return (found in criterion["values"]) == (criterion["condition"] == "EQUALS")
