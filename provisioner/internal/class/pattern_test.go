package class_test

import (
	"math/rand/v2"
	"path"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func claim(name, annotation string) *v1.PersistentVolumeClaim {
	return &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: name, Annotations: map[string]string{"dir": annotation},
	}}
}

func TestDirectoryNames(t *testing.T) {
	for _, test := range []struct{ pattern, name, want string }{
		{"", "data", "pvc-1_shop_data"},
		{"", strings.Repeat("n", 253), "pvc-1_shop_" + strings.Repeat("n", 244)},
		{"{{ .PVC.Namespace }}/{{ .PVC.Name }}/{{ .PVName }}/\n", "data", "shop/data/pvc-1"},
		{"{{ slice .PVC.Annotations.dir 0 2 }}-{{ .PVName }}", "data", "bl-pvc-1"},
	} {
		got, err := mustParse(t, parameters{"pathPattern": test.pattern}).Dir("pvc-1", claim(test.name, "blue"))
		if err != nil || got != test.want {
			t.Errorf("%q gives %q, %v", test.pattern, got, err)
		}
	}
}

func TestBadDirectoryIsNamedWithItsRule(t *testing.T) {
	for pattern, want := range map[string]string{
		"../{{ .PVName }}":           `gives "../pvc-1", which is no directory below a base path: it has the part ".."`,
		"/{{ .PVName }}":             "it is absolute",
		".anynode/{{ .PVName }}":     "is reserved",
		"{{ .PVC.Annotations.dir }}": "it is empty",
		"x-{{ .PVC.Labels.team }}":   `no entry for key "team"`,
		`{{ printf "%2000d" 1 }}`:    "longer than 1024 bytes",
	} {
		if _, err := mustParse(t, parameters{"pathPattern": pattern}).Dir("pvc-1", claim("data", "")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", pattern, err, want)
		}
	}
}

func TestPatternCannotDoubleItsTextWithoutEnd(t *testing.T) {
	for _, step := range []string{`printf "%s%s" $x $x`, "print $x $x", "println $x $x", "html $x $x", "js $x $x", "urlquery $x $x"} {
		pattern := `{{$x := "a"}}` + strings.Repeat("{{$x = "+step+"}}", 16) + "{{.PVName}}"
		_, err := mustParse(t, parameters{"pathPattern": pattern}).Dir("pvc-1", claim("data", ""))
		if err == nil || !strings.Contains(err.Error(), "longer than 4096 bytes") {
			t.Errorf("%s: got %v", step, err)
		}
	}
}

// staysInside says whether a directory came of the input, and fails if that is not below the base path.
func staysInside(t *testing.T, pattern, name, annotation string) (rendered bool) {
	t.Helper()
	c, err := parse(parameters{"pathPattern": pattern})
	if err != nil {
		return false
	}
	dir, err := c.Dir("pvc-1", claim(name, annotation))
	if err != nil {
		return false
	}
	if !filepath.IsLocal(dir) || dir == "." || path.Clean(dir) != dir || strings.Contains("/"+dir, "/.anynode") || strings.Contains(dir, "\x00") {
		t.Fatalf("pattern %q, name %q and annotation %q give %q", pattern, name, annotation, dir)
	}
	return true
}

func TestNoClaimOrPatternLeavesTheBasePath(t *testing.T) {
	text := []string{"a", "b", ".", "..", "/", "/", " ", "\x00", "\n", ".anynode", "é", `\`, "$(HOME)"}
	actions := append([]string{"{{.PVName}}", "{{.PVC.Name}}", "{{.PVC.Annotations.dir}}", `{{index .PVC.Annotations "dir"}}`}, text...)
	random := rand.New(rand.NewPCG(1, 0))
	some := func(pieces []string) string {
		var joined strings.Builder
		for range random.IntN(5) {
			joined.WriteString(pieces[random.IntN(len(pieces))])
		}
		return joined.String()
	}
	rendered := 0
	for range 5000 {
		if staysInside(t, some(actions), some(text), some(text)) {
			rendered++
		}
	}
	if rendered < 1000 {
		t.Errorf("only %d inputs gave a directory, which proves little", rendered)
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("{{.PVC.Namespace}}/{{.PVC.Annotations.dir}}", "data", "../x")
	f.Add(`{{define "a"}}x{{end}}{{with .PVC}}{{.Name}}{{end}}`, "data", "")
	f.Fuzz(func(t *testing.T, pattern, name, annotation string) { staysInside(t, pattern, name, annotation) })
}
