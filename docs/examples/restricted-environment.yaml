# An Environment whose pods meet the Pod Security level "restricted". Its image must work without root.
apiVersion: fission.io/v1
kind: Environment
metadata:
  name: nodejs
spec:
  version: 3
  poolsize: 1
  runtime:
    image: ghcr.io/fission/node-env-22
    podspec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nodejs # the name of the Environment
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: fetcher
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
