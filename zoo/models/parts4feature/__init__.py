"""Parts4Feature: a shape's feature, from the parts that a detector finds in its views.

Dimension letters: B shapes, V views of each, I = B*V images, H and W cells of a feature map with
C channels, A anchors, R regions of an image, K of which are kept, J = V*K, G true boxes, D values
of a region's feature, N patterns and M classes. A box is left, top, right and bottom, from 0 to 1.
"""

from zoo.models.parts4feature.attention import MaxPool, MeanPool, MultiAttention, NetVLAD
from zoo.models.parts4feature.backbones import VGGM, ResNet
from zoo.models.parts4feature.detector import Detector
from zoo.models.parts4feature.model import Parts4Feature
from zoo.models.parts4feature.proposals import Proposals
from zoo.models.parts4feature.regions import RegionEncoder

__all__ = [
    "VGGM",
    "Detector",
    "MaxPool",
    "MeanPool",
    "MultiAttention",
    "NetVLAD",
    "Parts4Feature",
    "Proposals",
    "RegionEncoder",
    "ResNet",
]
