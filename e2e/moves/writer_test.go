//go:build e2e

// Package moves_test moves volumes that pods are writing to.
package moves_test

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// The tainted nodes, between which volumes go.
var source, target = harness.NoSchedule, harness.NoExecute

// count numbers the lines of a file. Its last write comes when it is told to stop, so only the last pass can have copied that.
// It goes on while the file linger exists.
const count = `
put() { echo "$(( $(wc -l </data/log) + 1 )) $1" >>/data/log; }
touch /data/log
trap 'while [ -e /data/linger ]; do put line; sleep 0.2; done; put stop; exit' TERM
put start
while :; do put line; sleep 0.2; done`

// writer is a workload that may run on either node, and starts on source.
type writer struct {
	*harness.Scenario
	harness.Workload
}

func startWriter(s *harness.Scenario, name, class string, volumes ...string) writer {
	s.T.Helper()
	return startWriterOn(s, source, harness.Workload{Name: name, Volumes: volumes, Class: class, Edits: []harness.PodEdit{s.ScheduleTo(source, target)}})
}

// startWriterOn adds the script and the volume data to the workload.
func startWriterOn(s *harness.Scenario, node string, workload harness.Workload) writer {
	s.T.Helper()
	w := writer{s, workload}
	w.Script, w.Volumes, w.Edits = count, append([]string{"data"}, w.Volumes...), append(w.Edits, harness.Graceful)
	claimOn(s, w.Workload, node)
	s.Deploy(w.Workload)
	s.AwaitWorkload(w.Workload, node)
	w.awaitStarts(1)
	return w
}

// claimOn makes the workload's claims as its StatefulSet would, but on a node of the scenario's choosing.
func claimOn(s *harness.Scenario, w harness.Workload, node string) {
	s.T.Helper()
	for _, volume := range w.Volumes {
		s.Claim(w.Claim(volume), w.Class, harness.On(node), harness.Size(cmp.Or(w.Size, "1Mi")), func(claim *corev1.PersistentVolumeClaim) {
			claim.Labels = map[string]string{harness.WorkloadLabel: w.Name}
		})
	}
	for _, volume := range w.Volumes {
		s.AwaitBound(w.Claim(volume))
	}
}

func (w writer) claim() string { return w.Workload.Claim("data") }

func (w writer) data() harness.Volume {
	w.T.Helper()
	return w.AwaitBound(w.claim())
}

// awaitStarts waits until the writer has started this often, and fails if a line is missing, the last before each stop included.
func (w writer) awaitStarts(want int) {
	w.T.Helper()
	volume := w.data()
	var log string
	w.Await(fmt.Sprintf("the writer to have started %d times", want), func() (err error) {
		if log, err = w.TrySh(volume.Node, `cat "$1/log"`, volume.Path); err == nil && strings.Count(log, "start") != want {
			err = fmt.Errorf("%d starts", strings.Count(log, "start"))
		}
		return err
	})
	before := "stop"
	for i, line := range strings.Split(log, "\n") {
		number, word, _ := strings.Cut(line, " ")
		if number != strconv.Itoa(i+1) || (word == "start") != (before == "stop") {
			w.T.Fatalf("line %d of the log is %q, after a %s: a write was lost", i+1, line, before)
		}
		before = word
	}
}

// awaitOn waits until the writer goes on where it stopped, on a node.
func (w writer) awaitOn(node string, starts int) {
	w.T.Helper()
	w.AwaitWorkload(w.Workload, node)
	if got := w.data().Node; got != node {
		w.T.Fatalf("the pod is on %s, and its volume on %s", node, got)
	}
	w.awaitStarts(starts)
}

func args(words ...string) []string { return words }

// awaitMoves waits until `kubectl anynode moves` says all the texts.
func awaitMoves(s *harness.Scenario, texts ...string) {
	s.T.Helper()
	s.Await(fmt.Sprintf("moves to say %q", texts), func() error {
		out := s.Plugin("moves", "-o", "wide")
		for _, text := range texts {
			if !strings.Contains(out.Stdout+out.Stderr, text) {
				return errors.New(out.Stdout + out.Stderr)
			}
		}
		return nil
	})
}
