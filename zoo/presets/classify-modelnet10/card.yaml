task: classify
summary: Ten classes of furniture, and search, for meshes aligned as ModelNet's are
data: >-
  Classes from 3,928 training meshes of ModelNet10 (Wu et al. 2015). Parts from the training splits
  of COSEG's chairs and vases (Wang et al. 2012), Labeled-PSB (Kalogerakis et al. 2010), 254 chairs
  and cars of ShapeNetPart (Yi et al. 2016), and generated shapes. The backbone started as
  timm/resnet18.tv_in1k, which was trained on ImageNet.
terms: >-
  Research use only. ModelNet10, COSEG, Labeled-PSB, ShapeNet and ImageNet are each published for
  research, and their terms apply to these weights.
command: >-
  zoo train classify-modelnet10 --data ModelNet10
  --gin "Classify.parts = ['COSEG', 'LabeledPSB', 'ShapeNetPart', 'generated']" --out RUN
score:
  metric: accuracy
  value: 92.88
  shapes: 899
  data: ModelNet10
  split: test
  unfamiliar: 1.1
strangers:
  data: LabeledPSB
  categories: [Ant, Armadillo, Bearing, Bird, Fish, FourLeg, Glasses, Octopus, Plier, Teddy]
  unfamiliar: 76.0
limits: >-
  Short of the paper's 96.15. It takes files as Z-up unless --up says otherwise, and relies on each
  class facing as it does in ModelNet10. It has classified no clouds in training. Most errors are
  table against desk, and night stand against dresser.
