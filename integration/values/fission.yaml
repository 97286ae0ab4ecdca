# Stock Fission as the lab installs it, at any version.
analytics: false
routerServiceType: ClusterIP
additionalFissionNamespaces: [static]
persistence: {enabled: true, existingClaim: lab-archives} # lab/volumes.go makes the claim
preUpgradeChecks: {enabled: false}
kafka: {enabled: true, version: 2.8.0, brokers: "10.88.0.1:9092"}
canaryDeployment: {enabled: true}
prometheus: {serviceEndpoint: "http://10.88.0.1:9090"}
openTelemetry: {otlpCollectorEndpoint: "10.88.0.1:4317"}
tenancy: {mode: dynamic} # read by 1.27 only
