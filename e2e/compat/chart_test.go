//go:build release

package compat_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

const chart = "deploy/helm/anynode"

func TestReleasedValuesHaveTheSameEffect(t *testing.T) {
	released, current := trees(t)
	// With --reuse-values, Helm gives the new templates the old chart's defaults, which lack every newer value.
	reused := t.TempDir()
	copyErr := os.CopyFS(filepath.Join(reused, chart), os.DirFS(filepath.Join(current, chart)))
	defaults, readErr := os.ReadFile(filepath.Join(released, chart, "values.yaml"))
	if err := errors.Join(copyErr, readErr, os.WriteFile(filepath.Join(reused, chart, "values.yaml"), defaults, 0o600)); err != nil {
		t.Fatal(err)
	}

	for _, values := range []string{"testdata/defaults.yaml", "testdata/every-value.yaml"} {
		want := settings(t, released, values)
		expectAll(t, "result of "+values, want, sets.New(settings(t, current, values)...).Has)
		expectAll(t, "result of reusing "+values, want, sets.New(settings(t, reused, values)...).Has)
	}
}

// settings renders a chart, and returns a line for each field of each object, such as "Deployment/anynode.spec.replicas = 1".
func settings(t *testing.T, tree, values string) (lines []string) {
	t.Helper()
	manifest := run(t, ".", "helm", "template", "anynode", filepath.Join(tree, chart), "--namespace=storage", "--no-hooks", "--values", values)
	for text := range strings.SplitSeq(manifest, "\n---\n") {
		var id struct {
			Kind     string
			Metadata struct{ Name string }
		}
		var fields map[string]any
		if err := errors.Join(yaml.Unmarshal([]byte(text), &id), yaml.Unmarshal([]byte(text), &fields)); err != nil {
			t.Fatal(err)
		}
		// No value sets an alert or a right: those follow the code.
		delete(fields, "rules")
		if id.Kind == "PrometheusRule" {
			delete(fields, "spec")
		}
		lines = append(lines, flatten(id.Kind+"/"+id.Metadata.Name, fields)...)
	}
	return lines
}

// flatten ignores the order of lists, and the labels that carry the version.
func flatten(path string, value any) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if key != "helm.sh/chart" && key != "app.kubernetes.io/version" {
				lines = append(lines, flatten(path+"."+key, field)...)
			}
		}
	case []any:
		for _, item := range value {
			lines = append(lines, flatten(path+"[]", item)...)
		}
	default:
		lines = []string{fmt.Sprint(path, " = ", value)}
	}
	return lines
}
