apiVersion: v2
name: nswatcher
description: Label a namespace and an unmodified Fission serves it, with no restart
type: application
version: 0.1.0-dev
appVersion: 0.1.0-dev
kubeVersion: ">=1.30.0-0"
keywords:
  - fission
  - serverless
  - multi-tenancy
