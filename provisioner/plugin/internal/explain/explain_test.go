package explain

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

const (
	storageTaint = "role=storage:NoSchedule"
	masterTaint  = "node-role.kubernetes.io/control-plane:NoSchedule"
)

type situation struct {
	name   string
	build  func(stage)
	causes []Cause
	texts  []string
}

func check(t *testing.T, situations []situation) {
	t.Helper()
	for _, c := range situations {
		t.Run(c.name, func(t *testing.T) {
			s := newStage()
			c.build(s)
			expect(t, All(s.View, kubectl.Flags{}), c.causes, c.texts...)
		})
	}
}

func faults(causes ...task.Cause) error {
	failure := &dispatch.FaultError{}
	for _, cause := range causes {
		failure.Faults = append(failure.Faults, task.Fault{Cause: cause, Detail: "a detail"})
	}
	return failure
}

func TestTaints(t *testing.T) {
	check(t, []situation{
		{"a taint is not blamed while another node is open", func(s stage) {
			s.node("a", storageTaint)
			s.node("b", "soft:PreferNoSchedule")
			s.pod("p")
			s.warn("p", "FailedScheduling", "Insufficient cpu")
		}, []Cause{Unknown}, []string{"Insufficient cpu"}},
		{"NoSchedule is not blamed for a pod that names its node", func(s stage) {
			s.node("a", storageTaint)
			s.pod("p").Spec.NodeName = "a"
		}, []Cause{Unknown}, nil},
		{"the control plane is the last resort", func(s stage) {
			s.node("a", masterTaint)
			s.node("b", masterTaint)
			s.node("c", storageTaint)
			s.pod("p")
		}, []Cause{UntoleratedTaint}, []string{`"key":"role"`, `!"key":"node-role`, "could also run on nodes such as a"}},
		{"a near miss picks the nodes that were meant", func(s stage) {
			s.node("a", "gpu:NoSchedule")
			s.node("b", "gpu:NoSchedule")
			s.node("c", storageTaint)
			s.pod("p").Spec.Tolerations = []v1.Toleration{{Key: "rloe", Value: "storage"}}
		}, []Cause{UntoleratedTaint}, []string{`key "rloe" where the taint has "role"`, `!"key":"gpu"`}},
		{"a passing taint is kept out of the tolerations", func(s stage) {
			s.node("a", storageTaint, "node.kubernetes.io/disk-pressure:NoSchedule")
			s.pod("p")
		}, []Cause{UntoleratedTaint, PassingTaint}, []string{"nearly full", `!"key":"node.kubernetes.io`}},
		{"the last open node is impaired", func(s stage) {
			s.node("a", masterTaint)
			s.node("b", "NodeWithImpairedVolumes=true:NoSchedule")
			s.pod("p")
		}, []Cause{PassingTaint}, []string{"kubectl taint node b NodeWithImpairedVolumes-", "!tolerations"}},
		{"anti-affinity leaves only the impaired node", func(s stage) {
			s.node("a")
			s.node("b", "NodeWithImpairedVolumes=true:NoSchedule")
			pool := map[string]string{"app": "pool"}
			sibling := s.pod("sibling")
			sibling.Labels, sibling.Spec.NodeName, sibling.Status.Phase = pool, "a", v1.PodRunning
			s.pod("p").Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{
				{LabelSelector: &metav1.LabelSelector{MatchLabels: pool}, TopologyKey: v1.LabelHostname},
			}}}
		}, []Cause{PassingTaint}, []string{"NodeWithImpairedVolumes-", "anti-affinity"}},
		{"a toleration of all keys has the wrong effect", func(s stage) {
			s.node("a", storageTaint)
			s.pod("p").Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute}}
		}, []Cause{UntoleratedTaint}, []string{"a toleration has effect NoExecute where the taint has NoSchedule."}},
		{"a taint is not blamed for a pod that cannot end", func(s stage) {
			s.node("a", storageTaint)
			pod := s.pod("p", "deleted")
			pod.DeletionTimestamp, pod.Finalizers = new(metav1.Unix(1, 0)), []string{"example.com/hold"}
		}, []Cause{Unknown}, []string{"example.com/hold"}},
		{"a taint is not blamed for a pod that the scheduler may not look at yet", func(s stage) {
			s.node("a", storageTaint)
			s.pod("p").Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/queue"}}
		}, []Cause{Unknown}, []string{"example.com/queue"}},
		{"hand-written PVs confine a pod to tainted nodes", func(s stage) {
			s.node("a")
			s.node("b", storageTaint)
			s.pv("disk", "manual", "b")
			s.claim("c", "manual")
			s.pod("p", "c")
		}, []Cause{UntoleratedTaint}, []string{"[b]"}},
		{"a pod cannot end on an unreachable node", func(s stage) {
			s.node("a", "node.kubernetes.io/unreachable:NoExecute")
			pod := s.pod("p")
			pod.Spec.NodeName, pod.Status.Phase, pod.DeletionTimestamp = "a", v1.PodRunning, new(metav1.Unix(1, 0))
			pod.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
		}, []Cause{PassingTaint}, []string{"stopped reporting"}},
		{"a DaemonSet that selects no node is not stuck", func(s stage) {
			s.node("a", storageTaint)
			last(&s.DaemonSets, appsv1.DaemonSet{ObjectMeta: meta("d")}).Spec.Template.Spec.NodeSelector = map[string]string{"gpu": "yes"}
		}, nil, nil},
		{"an operator's own kind is named", func(s stage) {
			s.node("a", storageTaint)
			s.pod("p").OwnerReferences = []metav1.OwnerReference{{Kind: "Plan", Name: "upgrade", Controller: new(true)}}
		}, []Cause{UntoleratedTaint}, []string{"Plan upgrade too"}},
	})
}

func TestClaims(t *testing.T) {
	check(t, []situation{
		{"a pod selects another node than its volume's", func(s stage) {
			s.node("a")
			s.node("b")
			s.bound("c", "a")
			s.pod("p", "c").Spec.NodeSelector = map[string]string{v1.LabelHostname: "b"}
		}, []Cause{NoNodeFits}, []string{"/mnt/pv-c on node a"}},
		{"each cause among a node's disks is told", func(s stage) { s.refuse(faults(task.NoRoom, task.Unmounted)) },
			[]Cause{NoRoom, DiskNotMounted}, []string{"kubectl anynode disks a"}},
		{"only the latest refusal counts", func(s stage) {
			s.refuse(faults(task.NoRoom))
			s.warn("c", names.ReasonProvisioningFailed, errcode.Labelled(&helperpod.StartError{Stage: helperpod.StageKubelet}).Error())
		}, []Cause{HelperCannotStart}, nil},
		{"a helper at work is no problem", func(s stage) {
			s.refuse(&dispatch.PendingError{Progress: helperpod.Progress{Pod: "h", Running: true}})
		}, []Cause{InProgress}, nil},
		{"a helper is slow to start", func(s stage) { s.refuse(&dispatch.PendingError{Progress: helperpod.Progress{Pod: "h"}}) },
			[]Cause{HelperCannotStart}, nil},
		{"an unforeseen refusal is quoted", func(s stage) { s.refuse(errors.New("something new")) }, []Cause{Refused}, []string{"something new"}},
		{"another controller's words are not ours", func(s stage) { s.refuse(faults(task.NoRoom)).Source.Component = "rancher.io/local-path" },
			[]Cause{Unknown}, nil},
		{"a class that was taken over needs the controller", func(s stage) {
			s.Classes[0].Provisioner, s.Install.Takeover, s.Install.Deployment.Status.ReadyReplicas = "openebs.io/local", "openebs.io/local", 0
			s.claim("c", "local").Annotations[storagehelpers.AnnSelectedNode] = "a"
		}, []Cause{ControllerDown}, nil},
		{"the controller may be in another namespace than the one given", func(s stage) {
			s.Install.Deployment, s.Install.Searched = nil, "strage"
			s.claim("c", "local").Annotations[storagehelpers.AnnSelectedNode] = "a"
		}, []Cause{ControllerDown}, []string{"namespace strage", "Correct --install-namespace"}},
		{"a claim without a pod needs no controller", func(s stage) {
			s.Install.Deployment = nil
			s.claim("c", "local")
		}, []Cause{NoPodYet}, nil},
		{"a released PV waits for its disk", func(s stage) {
			pv := s.pv("v", "local", "a")
			pv.Status.Phase, pv.Spec.PersistentVolumeReclaimPolicy = v1.VolumeReleased, v1.PersistentVolumeReclaimDelete
			pv.Annotations[storagehelpers.AnnDynamicallyProvisioned] = names.Provisioner
			s.warn("v", names.ReasonVolumeFailedDelete, errcode.Labelled(faults(task.Unmounted)).Error())
		}, []Cause{DiskNotMounted}, []string{"pv/v"}},
	})
}

func TestPodThatTheKubeletRejectedIsExplainedAndMadeAnew(t *testing.T) {
	s := newStage()
	s.node("a", "role=storage:NoExecute")
	pod := s.pod("p")
	pod.Spec.NodeName, pod.Status = "a", v1.PodStatus{Phase: v1.PodFailed, Reason: rejectedForTaint}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Plan", Name: "upgrade", Controller: new(true)}}
	report, err := One(s.View, podTarget(pod), kubectl.Flags{})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, report, []Cause{UntoleratedTaint}, "replace --force")
}

func TestWhatWasNotSeenIsNotTakenForMissing(t *testing.T) {
	s := newStage()
	s.Classes, s.Install.Deployment = nil, nil
	s.Unseen = []view.Part{view.Nodes, view.Classes, view.Install}
	s.bound("bound", "a")
	s.claim("pending", "local").Annotations[storagehelpers.AnnStorageProvisioner] = names.Provisioner
	s.pod("p", "bound", "pending")
	expect(t, All(s.View, kubectl.Flags{}), []Cause{Unknown})
}

func TestTwelveClaimsWithOneCauseAreOneFindingWithOneFix(t *testing.T) {
	s := newStage()
	set := last(&s.StatefulSets, appsv1.StatefulSet{ObjectMeta: meta("pool")})
	set.Spec.Template.Spec.Tolerations = []v1.Toleration{{Key: "kept"}}
	for i := range 6 {
		node := fmt.Sprint("n", i)
		s.node(node, storageTaint)
		s.bound(node+"-0", node)
		s.bound(node+"-1", node)
		s.pod(fmt.Sprint("pool-", i), node+"-0", node+"-1").OwnerReferences = []metav1.OwnerReference{{UID: set.UID, Controller: new(true)}}
	}
	report := All(s.View, kubectl.Flags{Kubectl: []string{"--context=it's mine"}})
	expect(t, report, []Cause{UntoleratedTaint}, `[{"key":"kept"},{"key":"role"`, `pool-0 pool-1 pool-2 pool-3 pool-4 pool-5 '--context=it'\''s mine'`)
	if fix := report.Findings[0].Fix; len(fix) != 2 {
		t.Errorf("the fix is %v, want one patch and one delete", fix)
	}
}
