//go:build release

package compat_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// withdrawn are the names that the manual gave as of no use to a reader.
var withdrawn = []string{`"anynode.io/copy-ended-at"`}

// These names are read from the source, so the test finds one that was renamed or removed, but not one whose meaning changed.
func TestNamesThatUsersAndScriptsReadAreKept(t *testing.T) {
	released, current := trees(t)
	for _, kind := range []struct{ what, dir, pattern string }{
		{"label, annotation or event reason", "internal/names", `= ("[^"]+")`},
		{"class parameter", "internal/class", `\{("\w+"), func\(c \*Class`},
		{"error code", "internal/errcode", `Code = ("\w+")`},
		{"metric", "internal/controller", `("anynode_\w+")`},
		{"cause of explain", "plugin/internal/explain", `(Cause = "\w+")`},
		{"JSON key of the plugin", "plugin", `(json:"\w+)[,"]`},
	} {
		var names []string
		for _, match := range regexp.MustCompile(kind.pattern).FindAllStringSubmatch(source(t, released, kind.dir), -1) {
			names = append(names, match[1])
		}
		text := source(t, current, kind.dir)
		expectAll(t, kind.what, names, func(name string) bool {
			return slices.Contains(withdrawn, name) || regexp.MustCompile(regexp.QuoteMeta(name)+`\W`).MatchString(text)
		})
	}
}

// source joins the Go files below a directory of provisioner, without their tests.
func source(t *testing.T, tree, dir string) string {
	t.Helper()
	var all strings.Builder
	err := filepath.WalkDir(filepath.Join(tree, "provisioner", dir), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		all.Write(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}
