"""The options of the built-in tasks."""

from pydantic import Field

from harness.options import Settings


class KnowledgeOptions(Settings):
    """Data"""

    knowledge: bool = Field(False, description="Add TopDial's knowledge to the instruction.")
