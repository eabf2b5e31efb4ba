//go:build linux

package modeltest

import (
	"cmp"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// insistOn is a scheduler that likes one node best. As the real one does, it keeps to a node that one of the pod's claims has.
func (w *world) insistOn(favourite string, period time.Duration, claims ...string) {
	w.schedulerPaused = true
	for start := time.Now(); time.Since(start) < period; w.pass(5 * time.Second) {
		node := ""
		for _, claim := range claims {
			node = cmp.Or(node, w.claim(claim).Annotations[storagehelpers.AnnSelectedNode])
		}
		w.step(func() {
			for _, claim := range claims {
				w.editClaim(claim, on(cmp.Or(node, favourite)))
			}
		})
	}
}

// addRepellingPod keeps every other pod of the namespace off the node.
func (w *world) addRepellingPod(node string) {
	all := v1.PodAffinityTerm{TopologyKey: v1.LabelHostname, LabelSelector: &metav1.LabelSelector{}}
	apart := &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{all}}
	w.addPod("loner-on-"+node, v1.PodSpec{NodeName: node, Affinity: &v1.Affinity{PodAntiAffinity: apart}})
}

func TestClaimLeavesANodeThatTheSchedulerKeepsChoosingInVain(t *testing.T) {
	for name, ruleOutN2 := range map[string]func(*world){
		"it is full too":     func(w *world) { w.nodes["n2"].bays[basePaths[0]].size = 0 },
		"it is tainted":      func(w *world) { w.setTaints("n2", "dedicated") },
		"a pod there repels": func(w *world) { w.addRepellingPod("n2") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.schedulerPaused = true
				w.setDisk("n1", basePaths[0], failing)
				ruleOutN2(w)
				w.addClaim("data", plainClass)
				w.addClaim("log", plainClass)
				w.addPod("server", v1.PodSpec{}, "data", "log")
				w.insistOn("n1", time.Minute, "data", "log")
				w.expectBoundOn("data", "n3", 0)
				w.expectBoundOn("log", "n3", 0)
				w.awaitEvent("data", "The pod must use node n3, since the scheduler keeps choosing node n1", 0)
			})
		})
	}
}

func TestRefusedClaimIsNotSentWhereItsPodMayNeverStart(t *testing.T) {
	for name, addPod := range map[string]func(*world){
		"node selector": func(w *world) { w.addPod("server", selecting("n1"), "data") },
		"requests": func(w *world) {
			needs := v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}}
			w.addPod("server", v1.PodSpec{Containers: []v1.Container{{Resources: needs}}}, "data")
		},
		"a device": func(w *world) {
			w.addPod("server", v1.PodSpec{ResourceClaims: []v1.PodResourceClaim{{Name: "gpu"}}}, "data")
		},
		"another provisioner's claim": func(w *world) {
			w.addClass("foreign", map[string]string{}, func(class *storagev1.StorageClass) { class.Provisioner = "csi.example.test" })
			w.addClaim("log", "foreign")
			w.addPod("server", v1.PodSpec{}, "data", "log")
		},
		"replicas whose volumes are being made": func(w *world) {
			all := v1.PodAffinityTerm{TopologyKey: v1.LabelHostname, LabelSelector: &metav1.LabelSelector{}}
			apart := &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{all}}
			for _, node := range []string{"n2", "n3"} {
				w.nodes[node].kubeletDown = true
				w.addClaim("data-"+node, plainClass, on(node))
				w.addPod("replica-"+node, v1.PodSpec{}, "data-"+node)
			}
			w.addPod("server", v1.PodSpec{Affinity: &v1.Affinity{PodAntiAffinity: apart}}, "data")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.schedulerPaused = true
				w.setDisk("n1", basePaths[0], failing)
				w.addClaim("data", plainClass)
				addPod(w)
				w.insistOn("n1", 50*time.Second, "data")
				if node := w.claim("data").Annotations[storagehelpers.AnnSelectedNode]; node != "" && node != "n1" {
					t.Errorf("the claim was sent to %s", node)
				}
				searches := 0
				for _, action := range w.controller.Actions() {
					if action.Matches("list", "cronjobs") {
						searches++
					}
				}
				if searches > 1 {
					t.Errorf("the namespace was read %d times", searches)
				}
			})
		})
	}
}

func TestCloneIsNotSentToASourceWhosePodRepelsItsOwn(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.addSource()
		w.addRepellingPod("n1")
		w.addPod("reader", v1.PodSpec{}, "copy")
		w.addClaim("copy", plainClass, cloning("source"), on("n2"))
		w.expectCopyOn("copy", "n2")
	})
}
