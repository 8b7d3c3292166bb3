"""The settings that YAML gives as Jinja. dbt keeps only what they come to for one target."""

from collections.abc import Mapping
from typing import Any


class TemplatedSettings:
    def __init__(self, manifest: Any) -> None:
        self._files = manifest.files
        self._entries: dict[tuple[str, str], dict[str, Mapping[str, Any]]] = {}

    def of(self, node: Any) -> dict[str, str]:
        """Later layers win, as in dbt: the project file, the node's entry, its own `config()`."""
        settings = dict(node.unrendered_config)
        if node.resource_type == "source":
            source = self._entry(node.file_id, "sources", node.source_name)
            table = _by_name(source.get("tables")).get(node.name, {})
            settings |= {"schema": source.get("schema"), "identifier": table.get("identifier")}
            entries = [source, table]
        else:
            file = node.patch_path or node.file_id
            entries = [self._entry(file, f"{node.resource_type}s", node.name)]
        own = getattr(node, "config_call_dict", {})
        for entry in entries:
            settings |= {k: v for k, v in (entry.get("config") or {}).items() if k not in own}
        return {
            name: text
            for name, value in settings.items()
            if "{" in (text := str(value)) and ("{{" in text or "{%" in text)
        }

    def _entry(self, file: str, section: str, name: str) -> Mapping[str, Any]:
        if (file, section) not in self._entries:
            document = getattr(self._files.get(file), "dict_from_yaml", None) or {}
            self._entries[file, section] = _by_name(document.get(section))
        return self._entries[file, section].get(name, {})


def _by_name(entries: Any) -> dict[str, Mapping[str, Any]]:
    return {str(entry.get("name")): entry for entry in entries or () if isinstance(entry, dict)}
