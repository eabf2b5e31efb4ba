//go:build e2e

package snapshots_test

import (
	"errors"
	"fmt"
	"regexp"
	"testing"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

var undoCommand = regexp.MustCompile(`kubectl anynode undelete (pvc-\S+)`)

// interruptRollback sends the signal once the PV has the text in it.
const interruptRollback = `
kubectl-anynode rollback "$1" --to before --yes -n "$2" &
until kubectl get pv "$3" -o yaml 2>/dev/null | grep -q "$4"; do kill -0 $!; sleep 0.1; done
kill -"$5" $!
wait $! || true`

// rollbackRig is a StatefulSet on a claim of a Helm release, whose data was good at the snapshot "before", and is now damaged.
type rollbackRig struct {
	rig
	workload harness.Workload
	release  *harness.ClaimRelease
	claim    string
	first    harness.Volume
}

func stageRollback(r rig, awaitReady func(snapshot string)) rollbackRig {
	node := harness.NoExecute
	class, _ := r.btrfsClass(node, "256M", harness.Parameter("spread", "required"))
	w := harness.Workload{
		Name: "db", Class: class, Volumes: []string{"data"}, Edits: []harness.PodEdit{r.ScheduleTo(node)}, Script: "cat /data/file; sleep 1h",
	}
	s := rollbackRig{rig: r, workload: w, claim: w.Claim("data")}
	r.WriteFile(node, r.Provision("seed", class, node).Path+"/file", "good")
	s.release = r.InstallClaim(s.claim, class, node, "{kind: PersistentVolumeClaim, name: seed}")
	r.Deploy(w)
	s.awaitLog("good")
	s.first = r.AwaitBound(s.claim)
	r.snapshot("before", s.claim, "null")
	awaitReady("before")
	r.WriteFile(node, s.first.Path+"/file", "damaged")
	return s
}

func (r rollbackRig) awaitLog(want string) {
	r.T.Helper()
	r.Await("the pod to print "+want, func() error {
		if log, err := r.TryRun("kubectl", "--namespace", r.Namespace, "logs", r.workload.Pod()); err != nil || log != want {
			return errors.Join(fmt.Errorf("%q", log), err)
		}
		return nil
	})
}

// rollBackAndUndo fails unless the undo that rollback prints gives the damaged data back, and one purge leaves no other volume.
func (r rollbackRig) rollBackAndUndo() {
	uid := r.GetClaim(r.claim).UID
	out := r.ExpectPlugin(0, []string{"rollback", r.claim, "--to", "before", "--yes"}, "kubectl anynode undelete pvc-")
	displaced := undoCommand.FindStringSubmatch(out.Stdout)[1]
	r.awaitLog("good")
	r.release.Upgrade()
	r.ExpectPlugin(0, []string{"undelete", displaced, "--yes"})
	r.awaitLog("damaged")
	r.release.Upgrade()
	r.ExpectPlugin(0, []string{"purge", r.claim, "--yes"}, displaced)
	if now := r.GetClaim(r.claim).UID; now != uid {
		r.T.Errorf("the claim %s has become %s", uid, now)
	}
}

func rollbackKeepsWhatItReplaces(plain rig, awaitReady func(snapshot string)) {
	r := stageRollback(plain, awaitReady)
	r.ExpectPlugin(2, []string{"rollback", r.claim, "--to", "missing"}, "does not exist")
	r.ExpectPlugin(2, []string{"rollback", r.claim, "--to", "before"}, "Pod db-0 is deleted", "not confirmed")
	r.T.Log("A snapshot that is not taken yet holds the claim.")
	r.kubectl("patch", "pvc", r.claim, "-p", `{"metadata":{"finalizers":["snapshot.storage.kubernetes.io/pvc-as-source-protection"]}}`)
	r.rollBackAndUndo()
	r.kubectl("patch", "pvc", r.claim, "-p", `{"metadata":{"$deleteFromPrimitiveList/finalizers":["snapshot.storage.kubernetes.io/pvc-as-source-protection"]}}`)
}

func TestRollbackThatIsInterruptedAndRunAgainHappensOnce(t *testing.T) {
	harness.Slow(t)
	for name, moment := range map[string]struct{ text, signal string }{
		"copying": {"anynode.io/moving", "TERM"}, "killed": {"anynode.io/moving", "KILL"}, "parked": {"anynode.io/parked", "KILL"},
	} {
		t.Run(name, func(t *testing.T) {
			plain := start(t)
			r := stageRollback(plain, plain.bindByHand)
			if out := r.Paste(interruptRollback, "", r.claim, r.Namespace, r.first.PV.Name, moment.text, moment.signal); out.Status != 0 {
				t.Fatalf("the rollback was not interrupted: %+v", out)
			}
			r.rollBackAndUndo()
		})
	}
}
