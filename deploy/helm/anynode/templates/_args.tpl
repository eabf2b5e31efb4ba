{{/*
One --flag=value for each argument: kubectl-anynode reads the helper settings back from this list.
There is no --namespace, which kustomize would not change: the controller takes its pod's.
*/}}
{{- define "anynode.args" -}}
{{- $helper := .Values.helper }}
{{- $resources := $helper.resources | default dict }}
{{- $flags := dict
  "deployment" "anynode"
  "helper-image" (include "anynode.image" .)
  "helper-image-pull-policy" .Values.image.pullPolicy
  "helper-pull-secrets" (include "anynode.pullSecrets" (list . ($helper.imagePullSecrets | default .Values.imagePullSecrets)))
  "helper-service-account" "anynode-helper"
  "helper-requests" (include "anynode.resourceList" $resources.requests)
  "helper-limits" (include "anynode.resourceList" $resources.limits)
  "helper-priority-class" $helper.priorityClassName
  "helper-selinux-type" $helper.seLinuxType
  "helper-start-timeout" $helper.startTimeout
  "answer-ip" ($helper.directAnswers | default false | ternary "$(POD_IP)" "")
  "forbidden-taints" (join "," .Values.forbiddenTaints)
  "gone-grace-period" .Values.goneGracePeriod
  "monitoring-interval" (include "anynode.monitoringInterval" .)
  "move-grace-period" (.Values.moves).gracePeriod
  "move-max-pause" (.Values.moves).maxPause
  "move-parallel" (include "anynode.text" ((.Values.moves).parallel | default ""))
  "move-bandwidth-limit" (include "anynode.text" ((.Values.moves).bandwidthLimit | default ""))
  "protect-nodes" (include "anynode.protectsNodes" .)
  "publish-capacity" .Values.capacity.enabled
  "recreate-on-node-loss" (.Values.nodeLoss).enabled
  "snapshots" (.Values.snapshots).enabled
  "takeover-provisioner" .Values.takeover.provisioner
  "v" .Values.logLevel
}}
{{- $args := list }}
{{- range $flag, $value := $flags }}
{{- if $value }}{{ $args = append $args (printf "--%s=%v" $flag $value) }}{{ end }}
{{- end }}
{{- range $key, $value := include "anynode.textMap" $helper.labels | fromYaml }}
{{- $args = append $args (printf "--helper-label=%s=%s" $key $value) }}
{{- end }}
{{- range $key, $value := include "anynode.textMap" $helper.annotations | fromYaml }}
{{- $args = append $args (printf "--helper-annotation=%s=%s" $key $value) }}
{{- end }}
{{- toYaml (concat $args (.Values.extraArgs | default list)) }}
{{- end }}

{{- define "anynode.resourceList" -}}
{{- $pairs := list }}
{{- range $name, $quantity := . }}
{{- $pairs = append $pairs (printf "%s=%s" $name (include "anynode.text" $quantity)) }}
{{- end }}
{{- join "," $pairs }}
{{- end }}

{{/* "true" or empty. An upgrade with --reuse-values lacks the value, and must get the default. */}}
{{- define "anynode.protectsNodes" -}}
{{- if ne (toString .Values.protectNodes) "false" }}true{{ end }}
{{- end }}
