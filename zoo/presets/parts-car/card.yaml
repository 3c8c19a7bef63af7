task: parts
summary: "Named parts of a car: body, wheel, hood and roof"
data: >-
  108 cars of ShapeNetPart (Yi et al. 2016), as clouds of 2,048 points with their labellers' segments.
  They are official test cars, split again.
terms: ShapeNet's terms of use, which allow non-commercial research and education only.
command: >-
  zoo train parts --data ShapeNetPart --category car --out run &&
  zoo name run body wheel hood roof --out parts-car
score:
  metric: per_category_miou
  value: 78.3
  shapes: 40
  data: ShapeNetPart
  category: car
  split: test
  up: y
  turned: 78.6
  unfamiliar: 2.5
strangers:
  data: LabeledPSB
  categories: [Ant, Armadillo, Bearing, Bird, Fish, FourLeg, Glasses, Octopus, Plier, Teddy]
  unfamiliar: 98.5
limits: >-
  Trained on whole, clean cars; not tried on partial scans. A stock gRPC client must send Y-up shapes
  that face as ShapeNet's do.
