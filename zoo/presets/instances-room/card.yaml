task: instances
summary: A first cut of a room scan into objects
data: 80 generated rooms, half of them roughened as a hand-held depth camera would. No real scan.
terms: Apache 2.0, as the code.
command: >-
  python -m benchmarks.preset_data . &&
  zoo train instances-room --data GeneratedRooms --out instances-room
score:
  metric: room_recall
  value: 41.6
  shapes: 6
  data: Rooms
  split: test
  up: z
  turned: 40.1
  unfamiliar: 0.0
strangers:
  data: LabeledPSB
  categories: [Ant, Armadillo, Bearing, Bird, Fish, FourLeg, Glasses, Octopus, Plier, Teddy]
  unfamiliar: 85.5
limits: >-
  Scored on ScanNet v2 scans (Dai et al. 2017); its settings were chosen on scans of other rooms. It
  finds floors, most free-standing furniture and about half of the walls, and misses most clutter and
  whatever lies flat on a wall. Training on a few of your own scans does far better.
