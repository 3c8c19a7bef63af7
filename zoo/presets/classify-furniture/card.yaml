task: classify
summary: Ten classes of furniture, and search, for meshes and clouds as you have them
data: >-
  That of classify-modelnet10, which it was fine-tuned from: classes from ModelNet10 (Wu et al. 2015),
  and parts from COSEG (Wang et al. 2012), Labeled-PSB (Kalogerakis et al. 2010), ShapeNetPart (Yi et
  al. 2016) and generated shapes, on a backbone that was trained on ImageNet.
terms: >-
  Research use only. ModelNet10, COSEG, Labeled-PSB, ShapeNet and ImageNet are each published for
  research, and their terms apply to these weights.
command: >-
  zoo train classify-furniture --from classify-modelnet10 --data ModelNet10
  --gin "Classify.parts = ['COSEG', 'LabeledPSB', 'ShapeNetPart', 'generated']" --out RUN
score:
  metric: accuracy
  value: 92.99
  shapes: 899
  data: ModelNet10
  split: test
  up: z
  turned: 92.99
  unfamiliar: 1.1
strangers:
  data: LabeledPSB
  categories: [Ant, Armadillo, Bearing, Bird, Fish, FourLeg, Glasses, Octopus, Plier, Teddy]
  unfamiliar: 83.0
limits: >-
  It knows bathtub, bed, chair, desk, dresser, monitor, night stand, sofa, table and toilet, and gives
  every shape one of them. A plain rectangular table is often called a desk. Its detector has seen most
  of the strangers, without their classes.
