"""The URNs and marks by which our own writes are told from other people's."""

PROPOSED = "(Proposed by Remediation Graph.)"  # ends every description that we write
WARNING = "**Remediation warning"  # starts every line that we add to an ML model


def application_urn(namespace: str) -> str:
    return f"urn:li:application:{namespace}"


def tag_urn(namespace: str, name: str) -> str:
    return f"urn:li:tag:{namespace}.{name}"


def property_urn(namespace: str, name: str) -> str:
    return f"urn:li:structuredProperty:{namespace}.{name}"
