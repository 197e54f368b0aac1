"""The field that selects a script."""

from candychest.ui.console.views.fields import YAML_FILTER, ComboField, PathField


def create_script_field(script: str) -> PathField:
    """Return a list of the shipped scripts, which also takes the path of a lab's own."""
    from candychest_scenes.story.scripts import SHIPPED_SCRIPT_NAMES

    field = PathField(
        "open", YAML_FILTER, ComboField({name: name for name in SHIPPED_SCRIPT_NAMES}, editable=True)
    )
    field.set_value(script)
    return field
