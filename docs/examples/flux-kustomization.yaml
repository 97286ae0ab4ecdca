# Makes Flux 2.5 or later wait for FissionReady on each labelled Namespace. Replace the source and the path with yours.
# If you changed the chart's selector, change the label below.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: teams
  namespace: flux-system
spec:
  interval: 10m
  path: ./teams
  prune: true
  sourceRef:
    kind: GitRepository
    name: flux-system
  wait: true
  timeout: 2m
  # There is no expression for "failed", because a blocked onboarding goes on by itself once the cause is gone.
  healthCheckExprs:
    - apiVersion: v1
      kind: Namespace
      current: >-
        metadata.?labels[?'fission.io/managed'].orValue('') != 'true' ||
        status.?conditions.orValue([]).exists(c, c.type == 'FissionReady' && c.status == 'True')
