# One server, with its data on a volume. It needs the Secret `ldsfit`: see docs/deployment.md.
apiVersion: v1
kind: Service
metadata: { name: ldsfit }
spec:
  selector: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: server }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: ldsfit }
spec:
  serviceName: ldsfit
  replicas: 1  # one server owns the folder
  selector:
    matchLabels: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ldsfit, app.kubernetes.io/component: server }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ldsfit
          image: ldsfit:local
          env: [{ name: LDSFIT_SECRETS_DIR, value: /secrets }]
          ports: [{ name: http, containerPort: 8000 }]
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
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: secrets, secret: { secretName: ldsfit } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 50Gi } }
