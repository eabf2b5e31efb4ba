package dialect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
)

// maxProblems keeps an event readable.
const maxProblems = 8

// Class reads one of the provisioner's classes. The claim may be nil.
// The error names each setting that cannot be honoured.
func Class(d Dialect, s Settings, storageClass *storagev1.StorageClass, claim *v1.PersistentVolumeClaim) (*class.Class, error) {
	c := class.Default(storageClass.Name)
	// anynode's own default must never stand in for a path that could not be read.
	c.Paths = nil
	c.KeepsLayout = true
	found := problems{s.Problem}
	if s.Problem == "" {
		found = append(d.readClass(c, s, storageClass, claim), c.Override(storageClass)...)
	}
	if len(found) == 0 {
		// None of these provisioners gives a PV its class's mount options.
		found = c.Conflicts(&storagev1.StorageClass{})
	}
	if len(found) == 0 {
		return c, nil
	}
	return nil, fmt.Errorf("anynode cannot serve class %q in place of %s: %s", storageClass.Name, storageClass.Provisioner, shortList(found, "; "))
}

func shortList(items []string, separator string) string {
	if len(items) > maxProblems {
		items = append(items[:maxProblems:maxProblems], fmt.Sprintf("and %d more", len(items)-maxProblems))
	}
	return strings.Join(items, separator)
}

// problems are clauses, each of which names a setting and a remedy.
type problems []string

func (p *problems) addf(format string, args ...any) {
	*p = append(*p, fmt.Sprintf(format, args...))
}

// check notes what is wrong with a setting's value, if anything is.
func (p *problems) check(setting, value string, err error) {
	if err != nil {
		p.addf("%s %.80q: %v", setting, value, err)
	}
}

// basePath returns the path as a list of one, or nothing if it cannot hold volumes.
func (p *problems) basePath(setting, typed string) []string {
	base, err := class.CleanBasePath(strings.TrimSpace(typed))
	if err != nil {
		p.addf("%s %v", setting, err)
		return nil
	}
	return []string{base}
}

// otherParameters names the class's parameters that are not among the known.
func otherParameters(storageClass *storagev1.StorageClass, known ...string) (others []string) {
	for _, key := range slices.Sorted(maps.Keys(storageClass.Parameters)) {
		// anynode heeds these two on any class that it serves.
		if !slices.Contains(known, key) && !strings.EqualFold(key, "keepDeleted") && !strings.EqualFold(key, "onNodeLoss") {
			others = append(others, fmt.Sprintf("the parameter %.80q", key))
		}
	}
	return others
}

func mustParsePattern(text string) *class.Pattern {
	pattern, err := class.ParsePattern(text)
	if err != nil {
		panic(err)
	}
	return pattern
}
