# API replicas, a Dask scheduler and workers, on a PostgreSQL and an S3 bucket of your own.
# It needs the Secrets `ldsfit` and `ldsfit-tls`: see docs/deployment.md.
# Each Deployment is recreated, so that no part of it runs two releases at once.
apiVersion: v1
kind: ConfigMap
metadata: { name: ldsfit }
data:
  LDSFIT_S3_URL: s3://your-bucket/ldsfit
  LDSFIT_SECRETS_DIR: /secrets
  LDSFIT_SCHEDULER: tls://ldsfit-scheduler:8786
  LDSFIT_TLS_CA: /tls/ca.pem
  LDSFIT_TLS_CERT: /tls/member.pem
---
apiVersion: v1
kind: Service
metadata: { name: ldsfit }
spec:
  selector: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: api }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: v1
kind: Service
metadata: { name: ldsfit-scheduler }
spec:
  selector: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: scheduler }
  ports: [{ name: dask, port: 8786, targetPort: dask }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: ldsfit-api }
spec:
  replicas: 2
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: api }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: api }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: api
          image: ldsfit:local
          envFrom: [{ configMapRef: { name: ldsfit } }]
          ports: [{ name: http, containerPort: 8000 }]
          # As much memory as a worker, since it refuses fits by its own limit.
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { cpu: "2", memory: 8Gi }
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 5 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: { sizeLimit: 40Gi } }
        - { name: secrets, secret: { secretName: ldsfit } }
        - { name: tls, secret: { secretName: ldsfit-tls } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: ldsfit-scheduler }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: scheduler }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: scheduler }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: scheduler
          image: ldsfit:local
          args:
            - dask
            - scheduler
            - --port=8786
            - --protocol=tls
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8787
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/member.pem
          ports: [{ name: dask, containerPort: 8786 }]
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "1", memory: 1Gi }
          readinessProbe: { tcpSocket: { port: dask } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tls, secret: { secretName: ldsfit-tls } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: ldsfit-worker }
spec:
  replicas: 3
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: ldsfit:local
          args:
            - dask
            - worker
            - tls://ldsfit-scheduler:8786
            - --nthreads=1
            - --no-nanny
            - --preload=service.jobs.dask_worker
            - --protocol=tls
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8787
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/member.pem
          envFrom: [{ configMapRef: { name: ldsfit } }]
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { cpu: "2", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: { sizeLimit: 40Gi } }
        - { name: secrets, secret: { secretName: ldsfit } }
        - { name: tls, secret: { secretName: ldsfit-tls } }
        - { name: tmp, emptyDir: {} }
