package dispatch

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
)

const rememberBadMount = 30 * time.Second

// badMounts remembers base paths that a kubelet could not mount, or that hang. Finding that out
// takes seconds, which one dead disk should not add to every batch on its node.
type badMounts struct {
	mu     sync.Mutex
	recent []badMount
}

type badMount struct {
	node    string
	fault   task.Fault
	expires time.Time
}

func (m *badMounts) remember(node string, fault task.Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent = append(m.recent, badMount{node: node, fault: fault, expires: time.Now().Add(rememberBadMount)})
}

// note remembers the base paths that hang, or that neither the kubelet nor a helper above them can read. It forgets those that a helper has found working.
func (m *badMounts) note(node string, request task.Request, answer task.Answer) {
	for i, disk := range answer.Disks {
		isUnread := request.Bases[i].Above != "" && disk.Device == ""
		if disk.Fault != nil && (disk.Fault.Cause == task.Hung || disk.Fault.Cause == task.DiskError && isUnread) {
			m.remember(node, *disk.Fault)
		} else if disk.Fault == nil {
			m.forget(node, request.Bases[i].Path)
		}
	}
}

func (m *badMounts) forget(node, path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent = slices.DeleteFunc(m.recent, func(bad badMount) bool { return bad.node == node && bad.fault.Base == path })
}

// toSkip returns the base paths that the tickets should do without. A job that
// has no other gets its own tried again, so that a repair shows at once.
func (m *badMounts) toSkip(node string, tickets []*ticket, view task.View) map[string]task.Fault {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent = slices.DeleteFunc(m.recent, func(bad badMount) bool { return time.Now().After(bad.expires) })
	known := map[string]task.Fault{}
	for _, bad := range m.recent {
		if bad.node == node {
			known[bad.fault.Base] = bad.fault
		}
	}

	skip := map[string]task.Fault{}
	if len(known) == 0 {
		return skip // Nearly always, which saves working out each job's base paths.
	}
	for _, t := range tickets {
		for _, base := range t.basesIn(view) {
			if fault, isBad := known[base.Path]; isBad {
				skip[base.Path] = fault
			}
		}
	}
	for _, t := range tickets {
		if isStranded(t, known) {
			maps.DeleteFunc(skip, func(path string, _ task.Fault) bool { return slices.Contains(t.Task.BasePaths(), path) })
		}
	}
	return skip
}

// isStranded says whether the task needs a base path and has none left.
func isStranded(t *ticket, unmountable map[string]task.Fault) bool {
	paths := t.Task.BasePaths()
	return len(paths) > 0 && !slices.ContainsFunc(paths, func(path string) bool {
		_, isBad := unmountable[path]
		return !isBad
	})
}
