"""How pull requests are opened."""

from remediation_defs.model.values import Value


class GitHubSettings(Value):
    api_url: str = "https://api.github.com"
