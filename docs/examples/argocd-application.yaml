# Replace repoURL with your copy of this repository, and the registry with the one that holds the image.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nswatcher
  namespace: argocd
  # Deleting the Application then removes the release and runs the uninstall hook (Argo CD 2.10 and later).
  finalizers:
    - resources-finalizer.argocd.argoproj.io
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/nswatcher.git
    targetRevision: main
    path: charts/nswatcher
    helm:
      valuesObject:
        image:
          registry: registry.example.com/platform
          tag: 0.1.0
  destination:
    server: https://kubernetes.default.svc
    namespace: fission
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
