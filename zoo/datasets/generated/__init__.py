"""Procedural shapes whose parts, keypoints and instances are known."""

from zoo.datasets.generated.kinds import KINDS, generate
from zoo.datasets.generated.rooms import generate_room
from zoo.datasets.generated.solids import Generated
from zoo.datasets.generated.writing import write_collection

__all__ = ["KINDS", "Generated", "generate", "generate_room", "write_collection"]
