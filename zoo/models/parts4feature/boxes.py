"""Overlap, coding, suppression and the detection loss. All boxes are float32."""

from keras import ops

from zoo.models.parts4feature.layers import Tensor

_SMALLEST = 1e-3


def overlaps(first: Tensor, second: Tensor) -> Tensor:
    """The IoU [...,P,Q] of boxes [...,P,4] with boxes [...,Q,4]. An empty box overlaps nothing."""
    l1, t1, r1, b1 = (side[..., :, None] for side in ops.unstack(first, 4, -1))
    l2, t2, r2, b2 = (side[..., None, :] for side in ops.unstack(second, 4, -1))
    wide = ops.relu(ops.minimum(r1, r2) - ops.maximum(l1, l2))
    shared = wide * ops.relu(ops.minimum(b1, b2) - ops.maximum(t1, t2))
    return shared / (((r1 - l1) * (b1 - t1) + 1e-12) + (r2 - l2) * (b2 - t2) - shared)


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = ops.split(boxes, 2, -1)
    return (low + high) / 2, ops.maximum(high - low, _SMALLEST)


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    """Faster R-CNN's corrections [...,4], which take `references` to `boxes`."""
    (centre, size), (origin, unit) = centres_and_sizes(boxes), centres_and_sizes(references)
    return ops.concatenate([(centre - origin) / unit, ops.log(size / unit)], -1)


def decode(corrections: Tensor, references: Tensor) -> Tensor:
    """The inverse of `encode`, cut to the image."""
    origin, unit = centres_and_sizes(references)
    shift, growth = ops.split(corrections, 2, -1)
    centre, half = origin + shift * unit, ops.exp(ops.minimum(growth, 4.0)) * unit / 2
    return ops.clip(ops.concatenate([centre - half, centre + half], -1), 0.0, 1.0)


def gather(values: Tensor, chosen: Tensor) -> Tensor:
    """[I,Q,X]: the rows `chosen` [I,Q] of each image's `values` [I,P,X]."""
    starts = ops.arange(ops.shape(chosen)[0], dtype="int32")[:, None] * values.shape[1]
    return ops.take(ops.reshape(values, (-1, values.shape[2])), chosen + starts, axis=0)


def suppress(boxes: Tensor, scores: Tensor, count: int, limit: float) -> tuple[Tensor, Tensor]:
    """Greedy non-maximum suppression, to a fixed size.

    Args:
        boxes: [I,P,4].
        scores: [I,P], from 0 to 1.
        count: How many to choose; at most P.
        limit: The IoU above which a better box suppresses another.

    Returns:
        The boxes [I,count,4] and scores [I,count], best first. If too few survive, suppressed boxes
        make up the number, with a score of 0.
    """
    places = ops.arange(boxes.shape[1], dtype="int32")
    slots = ops.arange(count, dtype="int32")

    def choose(turn: Tensor, state: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        left, chosen, found = state
        best = ops.cast(ops.argmax(left, 1), "int32")[:, None]
        slot = ops.equal(slots, turn)
        found = ops.where(slot, ops.max(left, 1, keepdims=True), found)
        covered = overlaps(gather(boxes, best), boxes)[:, 0] > limit
        left = ops.where(ops.equal(places, best), -1e9, left - 2 * ops.cast(covered, "float32"))
        return left, ops.where(slot, best, chosen), found

    blank = ops.zeros_like(scores[:, :count])
    _, chosen, found = ops.fori_loop(0, count, choose, (scores, ops.cast(blank, "int32"), blank))
    return gather(boxes, ops.reshape(chosen, (-1, count))), ops.reshape(
        ops.relu(found), (-1, count)
    )


def detection_loss(
    logits: Tensor,
    corrections: Tensor,
    references: Tensor,
    truth: Tensor,
    threshold: float,
    matches: int,
    focus: float,
) -> Tensor:
    """Cross-entropy plus smooth L1, per positive of an image, averaged over the images.

    Args:
        logits: [I,P], that each reference is a part.
        corrections: [I,P,4].
        references: The anchors [P,4] or regions [I,P,4].
        truth: [I,G,4], padded with zeros. An image with no box is not annotated, and adds nothing.
        threshold: The IoU above which a reference is positive. All others are negative.
        matches: Each true box's best references are positive too, this many of them.
        focus: The exponent of the focal loss; 0 is plain cross-entropy.
    """
    overlap = overlaps(truth, references)
    claims = overlap * ops.cast(overlap > threshold, "float32")
    if matches:
        least = ops.maximum(ops.top_k(overlap, matches)[0][..., -1:], 1e-6)
        claims = ops.where(overlap >= least, overlap + 1, claims)
    positive = ops.cast(ops.max(claims, 1) > 0, "float32")
    wanted = encode(gather(truth, ops.cast(ops.argmax(claims, 1), "int32")), references)
    error = ops.abs(corrections - ops.stop_gradient(wanted))
    smooth = ops.sum(ops.where(error < 1 / 9, 4.5 * ops.square(error), error - 1 / 18), -1)
    wrong = logits * (1 - 2 * positive)
    entropy = ops.softplus(wrong) * (ops.power(ops.sigmoid(wrong), focus) if focus else 1.0)
    annotated = ops.cast(ops.max(truth, (1, 2)) > 0, "float32")
    each = ops.sum(entropy + smooth * positive, 1) / ops.maximum(ops.sum(positive, 1), 1.0)
    return ops.mean(each * annotated)
