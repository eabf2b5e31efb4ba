//go:build release

package compat_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// These names are read from the source, so the test finds one that was renamed or removed, but not one whose meaning changed.
func TestNamesThatUsersAndScriptsReadAreKept(t *testing.T) {
	released, current := trees(t)
	changelog, err := os.ReadFile(filepath.Join(current, "docs", "changelog.md"))
	if err != nil {
		t.Fatal(err)
	}
	// A name may go where users gain by it, if the changelog says so in these words.
	gone := regexp.MustCompile(`(?m)^- \*\*Names that are gone.*(\n  .*)*`).FindString(string(changelog))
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
			isKept := regexp.MustCompile(regexp.QuoteMeta(name) + `\W`).MatchString(text)
			return isKept || strings.Contains(gone, strings.ReplaceAll(name, `"`, "`"))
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
