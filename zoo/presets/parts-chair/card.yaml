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
  value: 91.5
  shapes: 35
  data: ShapeNetPart
  category: chair
  split: test
limits: >-
  Trained on whole, clean chairs; not tried on partial scans. Files may be Y-up or Z-up and face any
  way: the test shapes score 91.6 when half are made Z-up and all are turned. A stock gRPC client
  must send Y-up shapes that face as ShapeNet's do.
