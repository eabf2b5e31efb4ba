# shellcheck shell=bash
# What both hooks know of the settings that outlive a disable: the release's values, and the parameters that were
# overridden on its classes. They are kept in the cluster, since the next hook may run on another node.

kubectl=$SNAP/microk8s-kubectl.wrapper
helm=$SNAP/microk8s-helm3.wrapper
namespace=anynode-system
saved=anynode-addon-settings

# Prints nothing if there is no release. Helm's own commands fail then, just as when the cluster does not answer.
list_revisions() {
  "$kubectl" get secrets --namespace "$namespace" --selector owner=helm,name=anynode --output name
}

release_values() {
  "$helm" get values anynode --namespace "$namespace" --output yaml
}

# Prints a line with the name of each of the release's classes, and one with CLASS KEY "VALUE" for each override.
list_overrides() {
  # shellcheck disable=SC2016 # The variables are the template's.
  local template='{{range .items}}{{$class := .metadata.name}}{{println $class}}
    {{- range $key, $value := .metadata.annotations}}{{if eq (printf "%.22s" $key) "parameters.anynode.io/"}}
      {{- printf "%s %s %q\n" $class $key $value}}
    {{- end}}{{end}}{{end}}'
  "$kubectl" get storageclasses --selector app.kubernetes.io/name=anynode,app.kubernetes.io/instance=anynode --output "go-template=$template"
}

save_settings() {
  local values overrides
  values=$(release_values)
  overrides=$(list_overrides)
  forget_settings
  "$kubectl" create configmap "$saved" --namespace "$namespace" --from-literal "values=$values" --from-literal "overrides=$overrides" >/dev/null
}

# Prints the saved "values" or "overrides", or nothing.
saved_setting() {
  "$kubectl" get configmap "$saved" --namespace "$namespace" --ignore-not-found --output "jsonpath={.data.$1}"
}

forget_settings() {
  "$kubectl" delete configmap "$saved" --namespace "$namespace" --ignore-not-found >/dev/null
}

# Takes the output of an earlier list_overrides. What the chart has set since then stays as it is.
restore_overrides() {
  local current class key value
  current=$'\n'$(list_overrides)$'\n'
  while read -r class key value; do
    [[ -n $key && $current == *$'\n'"$class"$'\n'* ]] || continue
    [[ $current != *$'\n'"$class $key "* ]] || continue
    "$kubectl" patch storageclass "$class" --type merge --patch "metadata: {annotations: {$key: $value}}" </dev/null >/dev/null
    echo "Class $class has its annotation $key again: $value"
  done <<<"$1"
}
