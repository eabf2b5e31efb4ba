//go:build linux

package mirror

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// losses are what a pass could not keep, though its copy is of use without.
type losses struct {
	mu    sync.Mutex
	kinds map[string]loss
}

type loss struct {
	files     int
	firstPath string
}

func (l *losses) add(kind string, file copied) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.kinds == nil {
		l.kinds = map[string]loss{}
	}
	lost := l.kinds[kind]
	if lost.files == 0 {
		lost.firstPath = file.parent.Path(file.name)
	}
	lost.files++
	l.kinds[kind] = lost
}

// NotKept names the flags and subvolumes that the files of this pass have lost, or is empty.
func (r *Receiver) NotKept() string {
	r.losses.mu.Lock()
	defer r.losses.mu.Unlock()
	var clauses []string
	for _, kind := range slices.Sorted(maps.Keys(r.losses.kinds)) {
		lost := r.losses.kinds[kind]
		inVolume := "." + strings.TrimPrefix(lost.firstPath, r.Target.Path("."))
		clause := fmt.Sprintf("%s, at %.120q", kind, inVolume)
		if lost.files > 1 {
			clause += fmt.Sprintf(" and %d more", lost.files-1)
		}
		clauses = append(clauses, clause)
	}
	return strings.Join(clauses, "; ")
}
