# Three replicas on your own PostgreSQL and S3. Set the image and the bucket, and make the secrets:
#   kubectl create secret tls kiln-tls --cert server.pem --key server.key
#   kubectl create secret generic kiln-admin --from-file token=admin-token
#   kubectl create secret generic kiln-storage --from-env-file storage.env
#   kubectl create secret generic kiln-postgres --from-file ca.pem=postgres-authority.pem
# storage.env sets KILN_CATALOG, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kiln
spec:
  replicas: 3
  selector:
    matchLabels: {app: kiln}
  template:
    metadata:
      labels: {app: kiln}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      # Longer than --drain.
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: server
          image: kiln:0.2.0
          args:
            - --blobs=s3://kiln
            - --tls-cert=/etc/kiln/tls/tls.crt
            - --tls-key=/etc/kiln/tls/tls.key
            - --admin-token-file=/etc/kiln/admin/token
            - --workers=2
            - --compile-memory=2GiB
            - --max-upload=400MiB
          env:
            - {name: PGSSLROOTCERT, value: /etc/kiln/postgres/ca.pem}
          envFrom:
            - secretRef: {name: kiln-storage}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            # Four compiles and three checks at their limit, four uploads, and the server.
            limits: {memory: 17Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/kiln/tls, readOnly: true}
            - {name: admin, mountPath: /etc/kiln/admin, readOnly: true}
            - {name: postgres, mountPath: /etc/kiln/postgres, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: kiln-tls}}
        - {name: admin, secret: {secretName: kiln-admin}}
        - {name: postgres, secret: {secretName: kiln-postgres}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: kiln
spec:
  type: LoadBalancer
  # The rate limit is by the caller's address.
  externalTrafficPolicy: Local
  selector: {app: kiln}
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kiln
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: kiln}
