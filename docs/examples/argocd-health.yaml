# Makes Argo CD wait for FissionReady on each labelled Namespace. Merge it into Argo CD's own ConfigMap:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-health.yaml
# To hold an Application's other objects back until then, give its Namespace the annotation argocd.argoproj.io/sync-wave: "-1".
# If you changed the chart's selector, change the label below.
data:
  resource.customizations.health.Namespace: |
    local labels = obj.metadata.labels or {}
    if labels["fission.io/managed"] ~= "true" then
      return {status = "Healthy"}
    end
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.type == "FissionReady" then
        local health = {True = "Healthy", False = "Degraded"}
        return {status = health[condition.status] or "Progressing", message = condition.message}
      end
    end
    return {status = "Progressing", message = "Waiting for the condition FissionReady"}
