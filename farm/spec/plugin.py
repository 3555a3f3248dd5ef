"""Settings of the plugin runner."""

from farm.spec.section import Section


class PluginSpec(Section):
    path: str
