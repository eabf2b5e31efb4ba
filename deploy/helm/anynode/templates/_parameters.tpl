{{/*
A class's parameters as the strings that Kubernetes wants; paths and nodePaths may be written as lists.
Keys are checked here because the schema cannot ignore letter case, and a class cannot lose a parameter in place.
*/}}
{{- define "anynode.parameters" -}}
{{- $known := list "paths" "nodePaths" "requireMount" "pathPattern" "owner" "group" "mode" "volumeType" "nodeAffinityKey" "shared" "spread" "overcommit" "quota" "keepDeleted" "onNodeLoss" "whileInUse" "maxPause" "deadline" }}
{{- $parameters := dict }}
{{- range $key, $value := . }}
{{- $name := trim $key | lower }}
{{- if not (has $name (join " " $known | lower | splitList " ")) }}
{{- fail (printf "classes: unknown parameter %q; use one of %s" $key (join ", " $known)) }}
{{- end }}
{{- if and (has $name (list "mode" "quota")) (not (kindIs "string" $value)) }}
{{- fail (printf "classes: YAML read parameter %s as %v; put its value in quotes" $key $value) }}
{{- end }}
{{- if kindIs "slice" $value }}
{{- $value = ternary (join "," $value) (toYaml $value) (eq $name "paths") }}
{{- end }}
{{- $_ := set $parameters $key $value }}
{{- end }}
{{- include "anynode.textMap" $parameters }}
{{- end }}

{{/* A class's annotations. Those that override a parameter are checked and written as that parameter would be. */}}
{{- define "anynode.classAnnotations" -}}
{{- $prefix := "parameters.anynode.io/" }}
{{- $annotations := dict }}
{{- range $key, $value := . }}
{{- if and (hasPrefix $prefix $key) (not (kindIs "invalid" $value)) }}
{{- $name := trimPrefix $prefix $key }}
{{- $value = get (include "anynode.parameters" (dict $name $value) | fromYaml) $name }}
{{- end }}
{{- $_ := set $annotations $key $value }}
{{- end }}
{{- include "anynode.textMap" $annotations }}
{{- end }}
