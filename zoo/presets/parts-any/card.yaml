task: parts
summary: Unnamed parts of objects of many kinds, in any pose
data: >-
  601 shapes of 27 categories: the training splits of Labeled-PSB (Kalogerakis et al. 2010, on the
  meshes of Chen et al. 2009), 48 each of COSEG's chairs and vases (Wang et al. 2012) and of
  ShapeNetPart's chairs and cars (Yi et al. 2016), all with their labellers' segments, and generated
  chairs, tables, lamps and airplanes.
terms: >-
  Research use only. Labeled-PSB, COSEG and ShapeNet are each published for research, and their terms
  apply to these weights.
command: >-
  python -m benchmarks.preset_data . && zoo train parts-any --data AnyParts --out parts-any
score:
  metric: per_category_miou
  value: 71.0
  shapes: 250
  data: AnyParts
  split: test
  up: y
  turned: 71.0
  unfamiliar: 6.8
strangers:
  data: ModelNet10
  categories: [bathtub, bed, dresser, monitor, toilet]
  unfamiliar: 49.0
limits: >-
  A label is consistent within a kind of object, and means little across kinds. Like parts share a
  label, so four legs are one part. It has seen only the kinds above, and a model trained on one kind
  is more accurate on it. The score is a mean over shapes, and COSEG and generated ones are easy.
