"""The tuned numbers of the detail network that depend on the kind of image."""

from dataclasses import dataclass

from rkm.io.arrays import wants_scan
from rkm.io.resizing import Shape

IMAGES_PER_COMPONENT = 10  # A small set gets fewer components, or a code would name its image.


@dataclass(frozen=True)
class Settings:
    # More components tell the network more, but the sampler draws poorer codes, and the network
    # learns which training image each code stands for.
    components: int
    thumbnail_weight: float  # of the thumbnail's kernel beside the embedding's, at equal traces
    mean_logit: float  # of the times in training. Early times decide shapes, and late ones texture.
    guidance: float  # More gives bolder shapes, and then garish ones.
    guided_until: float  # At later times, guidance only exaggerates the texture of photos.

    def components_for(self, count: int) -> int:
        """Return how many components to keep for a set with this many images that count."""
        return max(2, min(self.components, count // IMAGES_PER_COMPONENT))


PHOTOS = Settings(48, thumbnail_weight=1.5, mean_logit=-0.4, guidance=1.3, guided_until=0.6)
SMALL_GREY = Settings(16, thumbnail_weight=0.4, mean_logit=0.1, guidance=0.7, guided_until=1)


def settings_for(shape: Shape) -> Settings:
    return PHOTOS if wants_scan("auto", shape) else SMALL_GREY
