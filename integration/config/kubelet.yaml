apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: "@DIR@/pki/ca.crt"}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: ["@NODE_IP@"]
clusterDomain: cluster.local
resolvConf: ""
failSwapOn: false
maxPods: 250
oomScoreAdj: 0
podLogsDir: "@DIR@/log/pods"
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
crashLoopBackOff: {maxContainerRestartPeriod: 5s}
featureGates: {KubeletInUserNamespace: true, KubeletCrashLoopBackOffMax: true}
