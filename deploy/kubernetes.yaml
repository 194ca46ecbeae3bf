# Needs the image in a registry, a Secret `fenlei` with the keys `token`, `tls.crt` and `tls.key`,
# and a volume claim `fenlei-models` that holds news/1.onnx, news/2.onnx, ...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fenlei
spec:
  replicas: 2
  selector:
    matchLabels: {app: fenlei}
  template:
    metadata:
      labels: {app: fenlei}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30 # the preStop pause, and then the server's 20 s drain
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fenlei
          image: fenlei:0.1.0
          args:
            - /models/news
            - --token-file=/secrets/token
            # Where a service mesh encrypts the traffic, put --plaintext-token in place of these two.
            - --tls-cert=/secrets/tls.crt
            - --tls-key=/secrets/tls.key
            - --health-port=50052
            - --metrics-port=9090
            - --threads=1
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9090}
          # The kubelet's gRPC probes speak no TLS, so they have a port of their own.
          startupProbe:
            grpc: {port: 50052}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: 50052}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]} # until the Service has stopped sending new connections
          resources:
            requests: {cpu: "1", memory: 300Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: cache, mountPath: /var/cache/fenlei}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: fenlei-models, readOnly: true}
        - name: secrets
          secret: {secretName: fenlei}
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: fenlei
spec:
  selector: {app: fenlei}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
