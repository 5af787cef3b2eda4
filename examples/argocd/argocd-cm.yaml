# Argo CD's health check for every Rowveil kind:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-cm.yaml
data:
  resource.customizations: |
    "rowveil.dev/*":
      health.lua: |
        local health = {status = "Progressing", message = "Waiting for the operator"}
        if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
          return health
        end
        for _, condition in ipairs(obj.status.conditions or {}) do
          if condition.type == "Ready" then
            health.message = condition.reason .. ": " .. condition.message
            if condition.status == "True" then
              health.status = "Healthy"
            elseif condition.reason == "ScaledToZero" then
              health.status = "Suspended"
            elseif condition.reason ~= "Progressing" then
              health.status = "Degraded"
            end
          end
        end
        return health
