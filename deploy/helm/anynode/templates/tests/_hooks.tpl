{{/* Takes the step's number. A step that failed stays to be looked at, until the next run. */}}
{{- define "anynode.testStep" -}}
helm.sh/hook: test
helm.sh/hook-weight: {{ quote . }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* Helm waits for a test pod to end, which it never does with a sidecar: take the helpers' opt-outs. */}}
{{- define "anynode.testPodLabels" -}}
{{ include "anynode.textMap" (merge (include "anynode.podLabels" (list . "test") | fromYaml) (.Values.helper.labels | default dict)) }}
{{- end }}

{{/* Takes (list ROOT STEP). */}}
{{- define "anynode.testPodAnnotations" -}}
{{- $values := (first .).Values -}}
{{ include "anynode.textMap" (merge (include "anynode.testStep" (last .) | fromYaml) ($values.helper.annotations | default dict) ($values.podAnnotations | default dict)) }}
{{- end }}
