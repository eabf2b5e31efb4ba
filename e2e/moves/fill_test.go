//go:build e2e

package moves_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestCopiesOfOneMoveAreNotPromisedTheSameRoom(t *testing.T) {
	s := harness.Shared(t)
	s.Tmpfs(target, "volumes", "size=82m")
	w := harness.Workload{
		Name: "db", Script: idle, Volumes: []string{"data", "wal"},
		Class: s.Class(harness.Parameter("requireMount", "false")), Edits: []harness.PodEdit{s.ScheduleTo(source, target)},
	}
	claimOn(s, w, source)
	s.Deploy(w)
	s.AwaitWorkload(w, source)
	for _, volume := range w.Volumes {
		s.Sh(source, `head -c 55M /dev/zero >"$1/file"`, s.AwaitBound(w.Claim(volume)).Path)
	}
	s.ExpectPlugin(0, args("move", w.Claim("data"), "--to", target, "--yes", "--wait=false"))
	awaitMoves(s, "that other copies have yet to write")
	s.ExpectPlugin(0, args("move", w.Claim("data"), "--cancel"), "was not moved")
}

func TestImportWhoseJournalIsLostLeavesNoHelperOrSecret(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	s.Reconfigure("--set", "moves.bandwidthLimit=64Ki")
	class, original := s.Class(), s.Root+"/legacy"
	s.Sh(source, `mkdir -p "$1" && head -c 32M /dev/urandom >"$1/file"`, original)
	command := args("import", source+":"+original, "data", "--class", class, "--to", target, "--yes", "--wait=false")
	s.ExpectPlugin(2, append(command, "--size", "9Ei"), "above the limit of 1Pi")
	s.ExpectPlugin(0, command)

	id := strings.TrimPrefix(s.GetClaim("data").Spec.VolumeName, "anynode-import-")
	namespace := s.Deployment().Namespace
	awaitObjects := func(want int) {
		s.Await(fmt.Sprint("the import to have ", want, " helpers and parts of its key"), func() error {
			found := strings.Fields(s.Run("kubectl", "-n", namespace, "get", "pods,configmaps,secrets", "-l", "anynode.io/job="+id, "-o", "name"))
			if len(found) != want {
				return fmt.Errorf("it has %q", found)
			}
			return nil
		})
	}
	awaitObjects(4)
	s.Run("kubectl", "-n", namespace, "delete", "configmap", "anynode-import-"+id)
	awaitObjects(0)
	// A copy that has begun is left for a person to purge.
	s.LeavesData()
}
