task: keypoints
summary: "Twelve named landmarks of a chair: back and seat corners, feet and arm tips"
data: >-
  150 generated chairs, 146 of ShapeNetPart (Yi et al. 2016) and 299 of ModelNet10 (Wu et al. 2015),
  from their training splits. On the real chairs a rule placed the landmarks, from the parts: its
  labellers' for ShapeNetPart, and model-labelled by parts-chair for ModelNet10.
terms: >-
  Research use only. ShapeNet and ModelNet10 are each published for research, and their terms apply to
  these weights.
command: >-
  python -m benchmarks.preset_data . &&
  zoo train keypoints --data ChairKeypoints --out run
  --gin 'Keypoints.keypoints = 12' --gin 'train.steps = 8000' &&
  zoo name run back_right back_left arm_left arm_right seat_rear_left seat_rear_right seat_front_left
  seat_front_right foot_front_left foot_rear_right foot_rear_left foot_front_right --out keypoints-chair
score:
  metric: per_category_pck
  value: 88.4
  shapes: 35
  data: ChairKeypoints
  split: test
  up: y
  turned: 89.2
  unfamiliar: 0.0
strangers:
  data: LabeledPSB
  categories: [Ant, Armadillo, Bearing, Bird, Fish, FourLeg, Glasses, Octopus, Plier, Teddy]
  unfamiliar: 96.5
limits: >-
  The score is against that rule on ShapeNetPart's test chairs, not against people's clicks. Left and
  right are the sitter's. A chair on one column may get no feet. A stock gRPC client must send Y-up
  shapes that face +z.
