//go:build linux

package modeltest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func cloning(source string) claimEdit {
	return func(claim *v1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &v1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source}
	}
}

// addSource makes the claim "source" on n1, with a file that expectCopy looks for.
func (w *world) addSource(edits ...claimEdit) *v1.PersistentVolume {
	pv := w.provision("source", plainClass, append(edits, on("n1"))...)
	w.must(os.WriteFile(filepath.Join(w.dirOf(pv), "original"), []byte("hello"), 0o600))
	w.schedulerPaused = true
	return pv
}

func (w *world) expectCopy(claim string) {
	w.t.Helper()
	w.expectCopyOn(claim, "n1")
}

// isCloneOfADeletedClaim runs inside the API server. It is true only for a copy that no pod can have used.
func (w *world) isCloneOfADeletedClaim(volume string) bool {
	claims, err := w.api.List(v1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), v1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), claimNamespace)
	w.must(err)
	isWanted := slices.ContainsFunc(claims.(*v1.PersistentVolumeClaimList).Items, func(claim v1.PersistentVolumeClaim) bool { return "pvc-"+string(claim.UID) == volume })
	isClone := slices.ContainsFunc(w.helpers, func(pod *v1.Pod) bool {
		return slices.ContainsFunc(requestOf(pod).Tasks, func(t task.Task) bool {
			return t.Create != nil && t.Create.Volume == volume && t.Create.Reserve != nil && t.Create.Reserve.Attempt.Job == ""
		})
	})
	return isClone && !isWanted && w.precious[volume] == ""
}

// expectNothingLeftOfCopies waits until no helper, key, stray directory or unfinished volume remains.
func (w *world) expectNothingLeftOfCopies() {
	w.t.Helper()
	w.await(3*time.Minute, func() error {
		keys, err := w.admin.CoreV1().ConfigMaps(helperNamespace).List(w.t.Context(), metav1.ListOptions{LabelSelector: names.JobLabel})
		w.must(err)
		unfinished, err := filepath.Glob(filepath.Join(w.root, "*/*/*/vols/.anynode/tmp/*"))
		w.must(err)
		return errors.Join(w.leaks(), complain(len(w.pods())+len(keys.Items)+len(unfinished) > 0, "%d helpers, %d keys and %v are left", len(w.pods()), len(keys.Items), unfinished))
	})
}

// awaitCopiers lets time pass until this many helpers of a copy are running.
func (w *world) awaitCopiers(count int) {
	w.t.Helper()
	w.await(time.Minute, func() error {
		running := slices.DeleteFunc(w.pods(), func(pod v1.Pod) bool {
			return pod.Labels[names.HelperLabel] != names.ByJob || pod.Status.Phase != v1.PodRunning
		})
		return complain(len(running) != count, "%d helpers are copying", len(running))
	})
}

func (w *world) expectCopyOn(claim, node string) {
	w.t.Helper()
	pv := w.awaitBound(claim, 2*time.Minute)
	if data, err := os.ReadFile(filepath.Join(w.dirOf(pv), "original")); string(data) != "hello" || pv.Annotations[names.Node] != node {
		w.t.Errorf("claim %s is on %s and has %q (%v)", claim, pv.Annotations[names.Node], data, err)
	}
}

func TestCloneGoesToItsSource(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addSource()
		w.addClaim("immediate", immediateClass, cloning("source"))
		w.addPod("reader", v1.PodSpec{}, "first", "second")
		w.addClaim("first", plainClass, cloning("source"))
		w.step(func() { w.addClaim("second", poolClass, cloning("source")) })
		w.editClaim("first", on("n2"))
		w.editClaim("second", on("n2"))
		for _, claim := range []string{"immediate", "first", "second"} {
			w.expectCopy(claim)
		}
		w.await(5*time.Second, func() error { return complain(len(w.claim("source").Finalizers) > 0, "the source is still held") })
	})
}

func TestCloneIsCopiedAcrossIfItsPodCannotFollow(t *testing.T) {
	for name, addPod := range map[string]func(*world){
		"no pod":        func(*world) {},
		"node selector": func(w *world) { w.addPod("reader", selecting("n2"), "copy") },
		"node name":     func(w *world) { w.addPod("reader", v1.PodSpec{NodeName: "n2"}, "copy") },
		"taint": func(w *world) {
			w.setTaints("n1", "dedicated")
			w.addPod("reader", v1.PodSpec{}, "copy")
		},
		"another volume": func(w *world) {
			w.provision("log", plainClass, on("n2"))
			w.addPod("reader", v1.PodSpec{}, "copy", "log")
		},
		"a new claim": func(w *world) {
			w.addClaim("log", plainClass, on("n2"))
			w.addPod("reader", v1.PodSpec{}, "copy", "log")
		},
		"a new claim that the scheduler has yet to mark": func(w *world) {
			w.addClaim("log", plainClass)
			w.addPod("reader", v1.PodSpec{}, "copy", "log")
		},
		"a clone from a third node": func(w *world) {
			w.provision("third", plainClass, on("n3"))
			w.addClaim("log", plainClass, cloning("third"))
			w.addPod("reader", v1.PodSpec{}, "copy", "log")
		},
		"requests": func(w *world) {
			needs := v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}}
			w.addPod("reader", v1.PodSpec{Containers: []v1.Container{{Resources: needs}}}, "copy")
		},
		"anti-affinity": func(w *world) {
			apart := &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{TopologyKey: v1.LabelHostname}}}
			w.addPod("reader", v1.PodSpec{Affinity: &v1.Affinity{PodAntiAffinity: apart}}, "copy")
		},
		"preferred anti-affinity": func(w *world) {
			apart := &v1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.WeightedPodAffinityTerm{{Weight: 100}}}
			w.addPod("reader", v1.PodSpec{Affinity: &v1.Affinity{PodAntiAffinity: apart}}, "copy")
		},
		"preferred affinity": func(w *world) {
			near := &v1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.WeightedPodAffinityTerm{{Weight: 100}}}
			w.addPod("reader", v1.PodSpec{Affinity: &v1.Affinity{PodAffinity: near}}, "copy")
		},
		"preferred node": func(w *world) {
			liked := &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 100}}}
			w.addPod("reader", v1.PodSpec{Affinity: &v1.Affinity{NodeAffinity: liked}}, "copy")
		},
		"preferred spread": func(w *world) {
			spread := v1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: v1.LabelHostname, WhenUnsatisfiable: v1.ScheduleAnyway}
			w.addPod("reader", v1.PodSpec{TopologySpreadConstraints: []v1.TopologySpreadConstraint{spread}}, "copy")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.addSource()
				w.step(func() { addPod(w) })
				w.addClaim("copy", plainClass, cloning("source"), on("n2"))
				w.expectCopyOn("copy", "n2")
				w.expectNothingLeftOfCopies()
			})
		})
	}
}

func TestSourceOutlivesItsCloneThroughARestart(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		source := w.addSource()
		w.nodes["n1"].kubeletDown = true
		w.addClaim("copy", plainClass, cloning("source"), on("n1"))
		w.tick()
		w.deleteClaim("source")
		w.kill()
		w.startController()
		if w.pass(10 * time.Second); w.claim("source") == nil {
			w.t.Fatal("the source went before it was copied")
		}
		w.nodes["n1"].kubeletDown = false
		w.expectCopy("copy")
		w.awaitGone(source, 10*time.Second)
	})
}

func TestDeletedCloneLetsGoOfItsSource(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		source := w.addSource(gibibytes(6))
		w.addTightClass()
		w.step(func() { w.addPod("reader", v1.PodSpec{NodeName: "n1"}, "copy") })
		w.addClaim("copy", tightClass, cloning("source"), on("n1"), gibibytes(6))
		w.awaitEvent("copy", "No other node will do", 5*time.Second)
		w.deleteClaim("source")
		w.tick()
		w.deleteClaim("copy")
		w.awaitGone(source, 10*time.Second)
	})
}

func TestCloneOfATerminatingClaimIsMadeBeforeTheVolumeGoes(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		source := w.addSource()
		stopPod := w.deleteSourceUnderAPod()
		w.copiesPaused = true
		w.addClaim("copy", plainClass, cloning("source"), on("n2"))
		w.pass(5 * time.Second)
		stopPod()
		w.awaitEvent(source.Name, "[StillWanted]", time.Minute)
		w.kill()
		w.copiesPaused = false
		w.startController()
		w.expectCopyOn("copy", "n2")
		w.awaitGone(source, time.Minute)
	})
}

func TestCloneOfAnUnfitSourceIsRefusedWithoutAHelper(t *testing.T) {
	for want, stage := range map[string]func(*world){
		"it does not exist in namespace shop": func(*world) {},
		"it is not Bound":                     func(w *world) { w.addClaim("source", plainClass) },
		"it has 2Gi, and this claim asks for": func(w *world) { w.addSource(gibibytes(2)) },
		"anynode did not make its volume": func(w *world) {
			w.editVolume(w.addSource().Name, func(pv *v1.PersistentVolume) { delete(pv.Annotations, names.Format) })
		},
		// A claim can name a PV that belongs to somebody else.
		"the clone starts once it is": func(w *world) {
			theirs := w.provision("theirs", plainClass, on("n1"))
			w.addClaim("source", plainClass, func(claim *v1.PersistentVolumeClaim) {
				claim.Spec.VolumeName, claim.Status = theirs.Name, w.claim("theirs").Status
			})
		},
	} {
		inWorld(t, 1, func(w *world) {
			w.schedulerPaused = true
			w.step(func() { stage(w) })
			w.addClaim("copy", plainClass, cloning("source"), on("n1"))
			w.awaitEvent("copy", want, 2*time.Second)
			if w.pass(5 * time.Second); len(w.helpersFor("clone")) > 0 {
				w.t.Errorf("%s: a helper ran", want)
			}
		})
	}
}

func TestCloneThatDoesNotFitBesideItsSourceGoesElsewhere(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addSource(gibibytes(6))
		w.addTightClass()
		w.step(func() { w.addPod("reader", v1.PodSpec{}, "copy") })
		w.addClaim("copy", tightClass, cloning("source"), on("n2"), gibibytes(6))
		w.awaitEvent("copy", "The claim is rescheduled", 5*time.Second)
		w.copiesPaused = true
		w.editClaim("copy", on("n2"))
		w.pass(time.Minute)
		w.copiesPaused = false
		w.expectCopyOn("copy", "n2")
	})
}

// onEitherNode runs a test with a clone whose copy has begun and takes its time: beside its source, and across the network.
func onEitherNode(t *testing.T, test func(w *world, node string, helpers int)) {
	for node, helpers := range map[string]int{"n1": 1, "n2": 2} {
		t.Run(node, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.addSource()
				w.copiesPaused = true
				w.addClaim("copy", plainClass, cloning("source"), on(node))
				w.awaitCopiers(helpers)
				test(w, node, helpers)
				w.expectNothingLeftOfCopies()
			})
		})
	}
}

func TestSlowCloneRaisesNoWarningAndItsHelpersOutliveTheController(t *testing.T) {
	onEitherNode(t, func(w *world, node string, helpers int) {
		w.pass(3 * time.Minute)
		w.kill()
		w.startController()
		w.pass(time.Minute)
		w.copiesPaused = false
		w.expectCopyOn("copy", node)
		if started := len(w.helpersFor("copy")); started != helpers {
			w.t.Errorf("%d helpers were started to copy", started)
		}
		if events := w.eventsOn("copy"); !strings.Contains(events, "Copying claim source from node n1") || strings.Contains(events, "cannot") {
			w.t.Errorf("the claim's events are:\n%s", events)
		}
	})
}

func TestCloneDeletedInMidCopyLeavesNothing(t *testing.T) {
	onEitherNode(t, func(w *world, _ string, _ int) { w.deleteClaim("copy") })
}

func TestCloneDeletedAsItsCopyEndsLeavesNothing(t *testing.T) {
	onEitherNode(t, func(w *world, node string, _ int) {
		w.pass(20 * time.Second)
		w.controller.lag.Store(int64(5 * time.Second))
		w.deleteClaim("copy")
		w.copiesPaused = false
		w.tick()
		finished, err := filepath.Glob(filepath.Join(w.root, node, "*/*/vols/*_copy/original"))
		w.must(errors.Join(err, complain(len(finished) != 1, "the copy did not end before the controller heard of the deletion")))
		w.awaitEvent(node, "which never had a PV", time.Minute)
	})
}

func TestCloneDeletedWhileNoControllerRunsLeavesNothing(t *testing.T) {
	onEitherNode(t, func(w *world, _ string, _ int) {
		w.kill()
		w.deleteClaim("copy")
		w.startController()
	})
}

func TestCloneSurvivesHarmToAnyOfItsHelpers(t *testing.T) {
	for _, node := range []string{"n1", "n2"} {
		for _, fate := range []mishap{killed, mute, vanishes, late} {
			for spared := range 3 {
				t.Run(fmt.Sprint(node, " helper ", spared, " ", fate), func(t *testing.T) {
					inWorld(t, uint64(spared), func(w *world) {
						w.addSource()
						w.mishaps = append(make([]mishap, spared), fate)
						w.addClaim("copy", plainClass, cloning("source"), on(node))
						w.expectCopyOn("copy", node)
						w.pass(70 * time.Second)
						w.expectNothingLeftOfCopies()
					})
				})
			}
		}
	}
}

func TestCloneAcrossACutNetworkNamesTheNetworkPolicy(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addSource()
		w.networkCut = true
		w.addClaim("copy", plainClass, cloning("source"), on("n2"))
		w.awaitEvent("copy", "set the chart value networkPolicy.enabled", 30*time.Second)
		w.networkCut = false
		w.expectCopyOn("copy", "n2")
		w.expectNothingLeftOfCopies()
	})
}

func TestOnlyASourceInUseIsSavedFirst(t *testing.T) {
	for phase, isInUse := range map[v1.PodPhase]bool{v1.PodRunning: true, v1.PodSucceeded: false} {
		inWorld(t, 1, func(w *world) {
			w.addSource()
			w.addPod("writer", v1.PodSpec{NodeName: "n1"}, "source")
			pods := w.admin.CoreV1().Pods(claimNamespace)
			writer, err := pods.Get(w.t.Context(), "writer", metav1.GetOptions{})
			w.must(err)
			writer.Status.Phase = phase
			_, err = pods.Update(w.t.Context(), writer, metav1.UpdateOptions{})
			w.must(err)
			w.addClaim("copy", immediateClass, cloning("source"))
			w.expectCopy("copy")
			if events := w.eventsOn("copy"); strings.Contains(events, "it is first saved at one instant") != isInUse {
				w.t.Errorf("with a pod that is %s, the claim's events are:\n%s", phase, events)
			}
		})
	}
}
