# Runs the image of ./Dockerfile. Set `image` to where you pushed it, and `parts` in the probes to
# your model's name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shape-zoo
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: shape-zoo}
  template:
    metadata:
      labels: {app: shape-zoo}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: serving
          image: shape-zoo-serving:1
          # TensorFlow would otherwise size its pools for the whole node.
          args: ["--tensorflow_intra_op_parallelism=2", "--tensorflow_inter_op_parallelism=2"]
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 4Gi}
          # Metadata, not status: status answers 200 for a version that failed to load.
          startupProbe:
            httpGet: {path: /v1/models/parts/metadata, port: rest}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /v1/models/parts/metadata, port: rest}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 10
          lifecycle:
            # Keeps answering until the Service has stopped sending requests here.
            preStop:
              exec: {command: ["sleep", "10"]}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: ["ALL"]}
---
apiVersion: v1
kind: Service
metadata:
  name: shape-zoo
spec:
  type: ClusterIP
  selector: {app: shape-zoo}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc, appProtocol: grpc}
    - {name: rest, port: 8501, targetPort: rest}
