//go:build linux

package modeltest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

var idleClaims = flag.Int("idle-claims", 24, "how many idle claims are evacuated at once")

// evacuateAll returns how long it takes until each of the apps runs again, and gives judge those that are down each second.
func (w *world) evacuateAll(apps []*app, judge func(down []string), nodes ...string) time.Duration {
	w.t.Helper()
	start := time.Now()
	for _, node := range nodes {
		w.setEvacuating(node, true)
	}
	w.await(10*time.Minute, func() error {
		judge(w.downOf(apps))
		return complain(slices.ContainsFunc(apps, func(a *app) bool { return a.starts != 2 }), "not all have moved")
	})
	return time.Since(start)
}

func TestTwelveWorkloadsLeaveFourAtATime(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		one := w.evacuateAll([]*app{w.startApp("alone", plainClass, "n1", 1)}, func([]string) {}, "n1")
		w.setEvacuating("n1", false)
		var apps []*app
		for i := range 12 {
			apps = append(apps, w.startApp(fmt.Sprint("app", i), plainClass, "n1", 1))
		}
		twelve := w.evacuateAll(apps, func(down []string) {
			if len(down) > 4 {
				t.Fatalf("%v are down together", down)
			}
		}, "n1")
		if twelve >= 4*one {
			t.Errorf("one takes %s, and twelve take %s", one, twelve)
		}
	})
}

func TestReplicasLeaveOneAtATimeFromWhicheverNode(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		var replicas []*app
		for i, node := range []string{"n1", "n1", "n2"} {
			replicas = append(replicas, w.startWorkload(fmt.Sprint("db", i), plainClass, node, 1, workload{replicaOf: "db"}))
		}
		w.evacuateAll(replicas, func(down []string) {
			if len(down) > 1 {
				t.Fatalf("%v are down together", down)
			}
		}, "n1", "n2")
	})
}

func TestReplicaThatAMoveHasBrokenHoldsUpTheNext(t *testing.T) {
	for wereReady, wantDown := range map[bool]int{true: 1, false: 2} {
		inMoveWorld(t, 1, func(w *world) {
			var replicas []*app
			for _, name := range []string{"db0", "db1"} {
				a := w.startWorkload(name, plainClass, "n1", 1, workload{replicaOf: "db"})
				a.workload.isHeldBack = true
				if !wereReady {
					w.editPod(a, func(pod *v1.Pod) { pod.Status.Conditions = nil })
				}
				replicas = append(replicas, a)
			}
			w.setEvacuating("n1", true)
			w.pass(move.PodPatience + time.Minute)
			if down := w.downOf(replicas); len(down) != wantDown {
				t.Fatalf("%v are down, of replicas that were ready: %v", down, wereReady)
			}
			replicas[0].workload.isHeldBack, replicas[1].workload.isHeldBack = false, false
			w.evacuateAll(replicas, func([]string) {})
		})
	}
}

func TestPodWhoseTargetHasDiedMovesAgainBeforeAnyOtherStops(t *testing.T) {
	for name, how := range map[string]workload{"a replica": {replicaOf: "db"}, "another workload": {}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.kill()
				w.extraFlags = []string{"--move-parallel=1"}
				w.startController()
				apps := []*app{w.startWorkload("db0", plainClass, "n1", 2, how), w.startWorkload("db1", plainClass, "n1", 2, how)}
				apps[0].lingers, apps[1].lingers = 5*time.Second, 5*time.Second
				w.setEvacuating("n1", true)
				w.awaitPhase(move.Stopping, "")
				w.copiesPaused = true
				w.awaitPhase(move.Finishing, "")
				for _, e := range w.moves() {
					if e.Phase == move.Finishing {
						w.setTaints(e.Job.To, v1.TaintNodeUnreachable)
					}
				}
				w.pass(2 * time.Second)
				w.copiesPaused = false
				w.evacuateAll(apps, func(down []string) {
					if len(down) > 1 {
						t.Fatalf("%v are down together", down)
					}
				})
			})
		})
	}
}

func TestPodsThatAreDownDoNotWaitForTheRestOfAnEvacuation(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.kill()
		w.extraFlags = []string{"--move-parallel=1"}
		w.startController()
		var apps []*app
		for i := range 12 {
			apps = append(apps, w.startApp(fmt.Sprint("app", i), plainClass, "n1", 1))
		}
		w.copiesPaused = true
		w.setEvacuating("n1", true)
		w.awaitPhase(move.Checking, "1 at a time")
		isQueued := func(a *app) bool {
			return slices.ContainsFunc(w.moves(), func(e move.Entry) bool { return e.Phase == move.Checking && e.Job.Volumes[0].Claim == a.claims[0] })
		}
		w.awaitPhase(move.Copying, "")
		w.pass(5 * time.Second)
		queued := slices.DeleteFunc(slices.Clone(apps), func(a *app) bool { return !isQueued(a) })
		crashed, others := queued[3:6], slices.Concat(queued[:3], queued[6:])
		for _, a := range crashed {
			w.deletePod(a)
		}
		w.pass(10 * time.Second)
		w.copiesPaused = false

		w.evacuateAll(crashed, func([]string) {})
		if i := slices.IndexFunc(others, func(a *app) bool { return a.starts > 1 }); i >= 0 {
			t.Errorf("%s was running, and has moved before those that were down", others[i].name)
		}
		w.evacuateAll(apps, func([]string) {})
	})
}

func TestClaimsThatCannotMoveHoldUpNoOther(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.kill()
		w.extraFlags = []string{"--move-grace-period=10s", "--move-parallel=1"}
		w.startController()
		guarded, unreadable := w.startApp("guarded", plainClass, "n1", 1), w.startWorkload("unreadable", plainClass, "n1", 1, workload{replicaOf: "db"})
		w.editPod(guarded, func(pod *v1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, budgeted, "yes") })
		w.evacuateDrive("n1", basePaths[0])
		free := w.startWorkload("free", retainClass, "n1", 1, workload{replicaOf: "db"})
		w.setDisk("n1", basePaths[0], failing)
		w.ask(guarded.claims[0], move.Request{To: "n2"})
		w.ask(unreadable.claims[0], move.Request{To: "n2"})
		w.awaitPhase(move.Copying, "cannot")

		w.ask(free.claims[0], move.Request{To: "n2"})
		w.awaitStarts(free, 2, time.Minute)
	})
}

func TestIdleClaimsOfANamespaceLeaveOneByOne(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.kill()
		// Each second of the model costs time for every claim, so hundreds leave in as many rounds as a few dozen.
		w.extraFlags = []string{"--move-grace-period=10s", fmt.Sprint("--move-parallel=", max(4, *idleClaims/6))}
		w.startController()
		// This app has no pod and no workload. It is here to have its claims' data judged wherever that goes.
		idle := &app{name: "idle", stopped: true, acknowledged: 1}
		w.apps = append(w.apps, idle)
		for i := range *idleClaims {
			idle.claims = append(idle.claims, fmt.Sprint("idle-", i))
			w.addClaim(idle.claims[i], plainClass, on("n1"), func(claim *v1.PersistentVolumeClaim) { claim.Labels = map[string]string{"chart": "shop"} })
		}
		w.await(5*time.Minute, w.unsettled)
		for _, pv := range w.volumesOf(idle) {
			w.must(os.WriteFile(filepath.Join(w.dirAtPathOf(pv), "log"), []byte("."), 0o600))
		}
		w.setEvacuating("n1", true)
		w.pass(3 * time.Second)
		w.await(time.Duration(*idleClaims)*10*time.Second, func() error {
			// Reading hundreds of journals each second would be most of the test's time.
			w.pass(5 * time.Second)
			moves := w.moves()
			if i := slices.IndexFunc(moves, func(e move.Entry) bool { return len(e.Job.Volumes) > 1 }); i >= 0 {
				t.Fatalf("%s move as one", moves[i].Job)
			}
			return complain(len(moves) > 0, "%d moves are left", len(moves))
		})
		w.awaitMovesEnded()
		onNode := map[string]int{}
		for _, pv := range w.volumes() {
			onNode[pv.Annotations[names.Node]]++
		}
		if onNode["n2"]+onNode["n3"] != *idleClaims || min(onNode["n2"], onNode["n3"]) < *idleClaims/3 {
			t.Errorf("the volumes are on %v", onNode)
		}
	})
}

func TestMovesWhoseTargetsCrossBothEnd(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a, b := w.startApp("a", poolClass, "n1", 2), w.startApp("b", poolClass, "n2", 2)
		w.ask(a.claims[0], move.Request{To: "n2"})
		w.ask(b.claims[0], move.Request{To: "n1"})
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
		w.expectMoved(b, "n1")
	})
}

// The first evacuation has chosen the other node by the time that this is evacuated too.
func TestTwoNodesAreEvacuatedAtOnceThoughOneIsTheOthersTarget(t *testing.T) {
	for n := 0; n < 16 && !t.Failed(); n += *stride {
		inMoveWorld(t, 1, func(w *world) {
			a, b := w.startApp("a", plainClass, "n1", 1), w.startApp("b", plainClass, "n2", 1)
			w.startApp("ballast", plainClass, "n3", 2)
			w.setEvacuating("n1", true)
			w.pass(time.Duration(n+1) * time.Second)
			w.setEvacuating("n2", true)
			w.await(3*time.Minute, func() error {
				return errors.Join(w.unwell(a), w.unwell(b), complain(len(volumeNodes(w)) > 1, "volumes are on %v", volumeNodes(w)))
			})
			w.awaitMovesEnded()
			w.expectOn(a, "n3")
			w.expectOn(b, "n3")
		})
	}
}

func volumeNodes(w *world) []string {
	nodes := sets.New[string]()
	for _, pv := range w.volumes() {
		nodes.Insert(pv.Annotations[names.Node])
	}
	return sets.List(nodes)
}

func TestEvacuationsThatNameEachOtherStopNoPod(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a, b := w.startApp("a", plainClass, "n1", 1), w.startApp("b", plainClass, "n2", 1)
		for from, to := range map[string]string{"n1": "n2", "n2": "n1"} {
			w.editNode(from, func(node *v1.Node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, names.EvacuateTo, to)
				node.Spec.Taints = []v1.Taint{move.EvacuateTaint()}
			})
		}
		w.pass(time.Minute)
		w.awaitPhase(move.Checking, "it is being evacuated")
		w.awaitStarts(a, 1, 0)
		w.awaitStarts(b, 1, 0)

		w.setEvacuating("n2", false)
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
	})
}

func TestMoveThatIsAskedForAgainForgetsItsRefusals(t *testing.T) {
	inMoveWorld(t, 1, func(w *world) {
		a := w.startApp("db", plainClass, "n1", 1)
		w.setDisk("n2", basePaths[0], unmounted)
		w.setDisk("n3", basePaths[0], unmounted)
		w.setEvacuating("n1", true)
		w.awaitPhase(move.Checking, "n3")
		w.pass(time.Minute)
		w.setDisk("n2", basePaths[0], healthy)
		w.pass(time.Minute)
		w.awaitStarts(a, 1, 0)

		w.annotateVolume(a.claims[0], names.MoveAgain, w.moves()[0].ID)
		w.awaitStarts(a, 2, time.Minute)
		w.awaitMovesEnded()
		w.expectMoved(a, "n2")
	})
}
