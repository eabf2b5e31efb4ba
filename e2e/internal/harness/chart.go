package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// ClaimRelease is a user's Helm release, named shop, with one claim.
type ClaimRelease struct {
	s    *Scenario
	args []string
}

// claimTemplate has a label that each upgrade changes, as a chart's version does. Helm 4 can do that only while the label is its own.
const claimTemplate = `apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Values.name }}
  labels: {revision: "{{ .Release.Revision }}"}
  annotations: {volume.kubernetes.io/selected-node: {{ .Values.node }}}
spec:
  storageClassName: {{ .Values.class }}
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
  {{- with .Values.source }}
  dataSourceRef: {{ . }}
  {{- end }}
`

// InstallClaim has Helm make a claim on the node. Source is its dataSourceRef in YAML, or empty.
func (s *Scenario) InstallClaim(name, class, node, source string) *ClaimRelease {
	s.T.Helper()
	chart := s.T.TempDir()
	s.Must(os.Mkdir(filepath.Join(chart, "templates"), 0o755))
	for file, content := range map[string]string{
		"Chart.yaml":           "{apiVersion: v2, name: shop, version: 1.0.0}",
		"values.yaml":          "{name: " + name + ", class: " + class + ", node: " + node + ", source: " + strconv.Quote(source) + "}",
		"templates/claim.yaml": claimTemplate,
	} {
		s.Must(os.WriteFile(filepath.Join(chart, file), []byte(content), 0o600))
	}
	r := &ClaimRelease{s: s, args: []string{"upgrade", "--install", "--reset-values", "shop", chart, "--namespace", s.Namespace}}
	r.Upgrade()
	return r
}

// Upgrade runs helm upgrade, without forcing anything.
func (r *ClaimRelease) Upgrade(flags ...string) {
	r.s.T.Helper()
	r.s.Run("helm", slices.Concat(r.args, flags)...)
}
