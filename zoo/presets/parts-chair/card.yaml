task: parts
summary: "Named parts of a chair: seat, leg, back and arm"
data: >-
  146 chairs of ShapeNetPart (Yi et al. 2016), as clouds of 1,024 points with their labellers' segments.
  They are part of the official training split.
terms: ShapeNet's terms of use, which allow non-commercial research and education only.
command: >-
  zoo train parts --data ShapeNetPart --category chair --out run &&
  zoo name run seat leg back arm --out parts-chair
score:
  metric: per_category_miou
  value: 91.8
  shapes: 35
  data: ShapeNetPart
  category: chair
  split: test
  up: y
  turned: 91.7
  unfamiliar: 0.0
strangers:
  data: LabeledPSB
  categories: [Ant, Armadillo, Bearing, Bird, Fish, FourLeg, Glasses, Octopus, Plier, Teddy]
  unfamiliar: 100.0
limits: >-
  Trained on whole, clean chairs; not tried on partial scans. A stock gRPC client must send Y-up shapes
  that face as ShapeNet's do.
