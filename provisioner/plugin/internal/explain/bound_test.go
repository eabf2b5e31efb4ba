package explain

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

var longAgo = new(metav1.Unix(1, 0))

// inUse has the claim "c" on node a, which anynode made, and the pod "p" that runs on it and is ready. Node b is free.
func inUse() stage {
	s := newStage()
	s.node("a")
	s.node("b")
	s.Nodes[0].UID = "uid-a"
	s.bound("c", "a")
	s.Claims[0].Status.Capacity = size("1Gi")
	pv := &s.Volumes[0]
	pv.Annotations = map[string]string{names.Format: "1", names.BasePath: "/mnt", storagehelpers.AnnDynamicallyProvisioned: names.Provisioner}
	pv.Spec.ClaimRef, pv.Spec.PersistentVolumeReclaimPolicy = &v1.ObjectReference{Namespace: "shop", Name: "c"}, v1.PersistentVolumeReclaimDelete
	pod := s.pod("p", "c")
	pod.Spec.NodeName, pod.Status = "a", v1.PodStatus{Phase: v1.PodRunning, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}}
	return s
}

func (s stage) ask(t *testing.T, target kubectl.Target) Report {
	t.Helper()
	report, err := One(s.View, target, kubectl.Flags{})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// unschedulable adds the pod "new", for which the scheduler has this verdict.
func (s stage) unschedulable(verdict string, claims ...string) *v1.Pod {
	pod := s.pod("new", claims...)
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Message: "0/2 nodes are available: " + verdict}}
	return pod
}

// rollOut makes the first pod the old one of a Deployment, and the second the new one.
func (s stage) rollOut() {
	s.Deployments = []appsv1.Deployment{{ObjectMeta: meta("web")}}
	for i, name := range []string{"web-1", "web-2"} {
		last(&s.ReplicaSets, appsv1.ReplicaSet{ObjectMeta: meta(name)}).OwnerReferences = ownedBy("uid-web")
		s.Pods[i].OwnerReferences = ownedBy(s.ReplicaSets[i].UID)
	}
}

func (s stage) nodeIsDown() {
	s.Nodes[0].Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown, LastTransitionTime: *longAgo}}
	s.Nodes[0].Spec.Taints = []v1.Taint{{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoExecute}}
}

func (s stage) refuseResize(err error) {
	s.Claims[0].Spec.Resources.Requests = size("2Gi")
	s.warn("c", names.ReasonResizeFailed, errcode.Labelled(fmt.Errorf("cannot grow the volume to 2Gi: on node a: %w", err)).Error())
}

func TestTroubleOfABoundVolumeIsFoundHoweverItIsAskedFor(t *testing.T) {
	for _, c := range []situation{
		{"the node is down", stage.nodeIsDown, []Cause{NodeDown}, []string{"Node a", "since 1970-01-01", "pod/p", "wait", "kubectl anynode release -n shop c"}},
		{"the node is down, and the pod cannot end", func(s stage) {
			s.nodeIsDown()
			s.Pods[0].DeletionTimestamp = longAgo
		}, []Cause{NodeDown}, []string{"!finalizer"}},
		{"the disk hangs", func(s stage) {
			s.warn("a", names.ReasonDiskHung, "/mnt does not answer")
			s.warn("a", names.ReasonDiskBack, "/mnt2 answers again")
		}, []Cause{DiskHung}, []string{"/mnt on node a", "kubectl anynode disks a"}},
		{"the disk is unmounted", func(s stage) {
			s.warn("c", names.ReasonVolumeNotWritable, "is read-only")
			s.warn("c", names.ReasonVolumeUnavailable, "mount the disk again")
		}, []Cause{VolumeUnavailable}, []string{"mount the disk again", "on node a", "volumes --usage -n shop"}},
		{"it has outgrown its size, and filled its disk", func(s stage) {
			s.warn("c", names.ReasonVolumeOverSize, "holds 200%")
			s.warn("c", names.ReasonVolumeNotWritable, "none of its 2Gi free")
		}, []Cause{NotWritable, OverSize}, []string{"holds 200%", "none of its 2Gi free"}},
		{"a resize lacks room", func(s stage) { s.refuseResize(faults(task.NoRoom)) },
			[]Cause{ResizeRefused}, []string{"a detail", "asks for 2Gi", "kubectl anynode move -n shop --dry-run c", "!add a disk to the class"}},
		{"a resize passes the whole filesystem", func(s stage) {
			s.refuseResize(&dispatch.FaultError{Faults: []task.Fault{{Cause: task.NoRoom, Remedy: "allow any size with " + anySize}}})
		}, []Cause{ResizeRefused}, []string{`{"requests":{"storage":"1025Mi"}}`, "kubectl annotate --dry-run=server storageclass local"}},
		{"a resize passes the limit", func(s stage) { s.refuseResize(errcode.InvalidClaim.Errorf("that is above the limit")) },
			[]Cause{ResizeRefused}, []string{"above the limit", `{"requests":{"storage":"1025Mi"}}`, "!annotate"}},
		{"a resize meets another fault", func(s stage) { s.refuseResize(faults(task.Unmounted)) }, []Cause{DiskNotMounted}, []string{"usable at 1Gi"}},
		{"a refusal outlasts its event", func(s stage) {
			s.Claims[0].Spec.Resources.Requests = size("2Gi")
			s.Claims[0].Status.Conditions = []v1.PersistentVolumeClaimCondition{{Type: v1.PersistentVolumeClaimControllerResizeError, Message: "no way"}}
		}, []Cause{ResizeRefused}, []string{"no way"}},
		{"the claim is deleted", func(s stage) { s.Claims[0].DeletionTimestamp = new(metav1.Now()) },
			[]Cause{ClaimTerminating}, []string{"Pod p holds", "data of PV pv-c is deleted", "leave the pods running", "undelete -n shop c", "!patch"}},
		{"the PV is deleted", func(s stage) { s.Volumes[0].DeletionTimestamp = longAgo },
			[]Cause{VolumeTerminating}, []string{"Claim c holds", "Pod p uses", `"Retain"}}' pv-c`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := inUse()
			c.build(s)
			expect(t, All(s.View, kubectl.Flags{}), c.causes, c.texts...)
			for _, target := range []kubectl.Target{podTarget(&s.Pods[0]), claimTarget(&s.Claims[0]), volumeTarget(&s.Volumes[0])} {
				expect(t, s.ask(t, target), c.causes, c.texts...)
			}
		})
	}
}

func TestOKRestsOnWhatWasSeenToBeWell(t *testing.T) {
	for _, c := range []situation{
		{"all is well", func(stage) {}, []Cause{NotStuck}, []string{"on node a", "volumes --usage"}},
		{"the disk answers again", func(s stage) {
			s.warn("a", names.ReasonDiskHung, "/mnt does not answer")
			s.warn("a", names.ReasonDiskBack, "/mnt answers again")
		}, []Cause{NotStuck}, nil},
		{"the warnings are taken back", func(s stage) {
			s.warn("c", names.ReasonVolumeUnavailable, "mount the disk again")
			s.warn("c", names.ReasonVolumeOverSize, "holds 200%")
			s.warn("c", names.ReasonVolumeRecovered, "can be used again")
			s.warn("c", names.ReasonVolumeWithinSize, "within its size again")
		}, []Cause{NotStuck}, nil},
		{"the nodes were not seen", func(s stage) { s.Nodes, s.Unseen = nil, []view.Part{view.Nodes} }, []Cause{NotChecked}, nil},
		{"the PV was not seen", func(s stage) { s.Volumes, s.Unseen = nil, []view.Part{view.Volumes} }, []Cause{NotChecked}, nil},
		{"the claim was not seen", func(s stage) { s.Claims, s.Unseen = nil, []view.Part{view.Claims} }, []Cause{NotChecked}, nil},
		{"a resize is under way", func(s stage) { s.Claims[0].Spec.Resources.Requests = size("2Gi") }, []Cause{InProgress}, nil},
		{"the pod is not ready", func(s stage) { s.Pods[0].Status.Conditions = nil }, []Cause{PodFailing}, []string{"kubectl logs pod/p"}},
		{"the pod has failed", func(s stage) { s.Pods[0].Status.Phase = v1.PodFailed }, []Cause{PodFailing}, []string{"A full"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := inUse()
			c.build(s)
			expect(t, s.ask(t, podTarget(&s.Pods[0])), c.causes, c.texts...)
		})
	}
}

// checkInUse is check for situations that begin with a volume in use.
func checkInUse(t *testing.T, situations []situation) {
	t.Helper()
	for i, c := range situations {
		situations[i].build = func(s stage) {
			*s.View = *inUse().View
			c.build(s)
		}
	}
	check(t, situations)
}

func TestPodThatWaitsForABoundVolume(t *testing.T) {
	const elsewhere = "1 node(s) didn't match PersistentVolume's node affinity"
	exclusive := func(s stage) {
		s.Claims[0].Spec.AccessModes[0] = v1.ReadWriteOncePod
		s.unschedulable("", "c")
	}
	checkInUse(t, []situation{
		{"nothing waits", func(stage) {}, nil, nil},
		{"another provisioner ignores a resize", func(s stage) {
			s.Classes[0].Provisioner, s.Claims[0].Spec.Resources.Requests = "rancher.io/local-path", size("2Gi")
			s.warn("c", "ExternalExpanding", "waiting for an external controller to expand this PVC")
		}, []Cause{ResizeRefused}, []string{"has not taken the request up"}},
		{"its node is down", func(s stage) {
			s.nodeIsDown()
			s.unschedulable("", "c")
		}, []Cause{NodeDown}, []string{"pod/new"}},
		{"its claim is deleted", func(s stage) {
			s.Claims[0].DeletionTimestamp = longAgo
			s.unschedulable("", "c")
		}, []Cause{ClaimTerminating}, []string{"pod/new", "Pod p holds", "!Pod new holds"}},
		{"a refused resize is not why", func(s stage) {
			s.refuseResize(faults(task.NoRoom))
			s.unschedulable("", "c")
		}, []Cause{Unknown, ResizeRefused}, []string{"[pod/new] [a]", "PV pv-c is at /mnt/pv-c on node a."}},
		{"anti-affinity, while another node lacks cpu", func(s stage) {
			s.Pods[0].Labels = map[string]string{"app": "db"}
			s.unschedulable("1 Insufficient cpu, 1 node(s) didn't match pod anti-affinity rules.", "c").Spec.Affinity = &v1.Affinity{
				PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{
					{LabelSelector: &metav1.LabelSelector{MatchLabels: s.Pods[0].Labels}, TopologyKey: v1.LabelHostname},
				}},
			}
		}, []Cause{NodeRuledOut}, []string{"the pod's anti-affinity. ", "beside pod p, which is on node a", "!short of", "anynode move"}},
		{"resources", func(s stage) {
			s.Nodes[0].Status.Allocatable = v1.ResourceList{v1.ResourceMemory: resource.MustParse("4Gi")}
			s.unschedulable(elsewhere+", 1 Insufficient memory. no new claims to deallocate, preemption: 1 Insufficient cpu.", "c").Spec.Containers = []v1.Container{
				{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceMemory: resource.MustParse("3Gi")}}},
			}
		}, []Cause{NodeRuledOut}, []string{"is short of memory. ", "requests 3Gi of memory, and node a has 4Gi", "!cpu", "!deallocate"}},
		{"a host port of the pod that it replaces", func(s stage) {
			s.unschedulable(elsewhere+", 1 node(s) didn't have free ports for the requested pod ports.", "c")
			s.rollOut()
		}, []Cause{NodeRuledOut}, []string{"host ports", "Recreate"}},
		{"a scheduler that takes a hostname for a name", func(s stage) {
			s.Nodes[0].Name, s.Pods[0].Spec.NodeName = "a.example", "a.example"
			s.unschedulable("node(s) didn't satisfy plugin(s) [NodeAffinity VolumeBinding] simultaneously.", "c")
		}, []Cause{NodeRuledOut}, []string{"Node a.example has kubernetes.io/hostname=a.", "Upgrade Kubernetes", "nodeAffinityKey"}},
		{"a rolling update of a ReadWriteOncePod claim", func(s stage) {
			exclusive(s)
			s.rollOut()
		}, []Cause{ClaimInUse}, []string{"Pod p holds", `deployment/web -n shop --type=merge -p '{"spec":{"strategy":{"rollingUpdate":null,"type":"Recreate"}}}'`}},
		{"a second replica", func(s stage) {
			exclusive(s)
			s.rollOut()
			s.Pods[1].OwnerReferences = s.Pods[0].OwnerReferences
		}, []Cause{ClaimInUse}, []string{"!Recreate"}},
		{"a move has parked its volume", func(s stage) {
			s.Volumes[0].Spec.NodeAffinity = volume.Park(s.Volumes[0].Spec.NodeAffinity, "id")
			s.unschedulable(elsewhere, "c")
		}, []Cause{InProgress}, []string{"kubectl anynode moves", "!release"}},
	})
}

func TestWhatTheKubeletSaysOfAVolume(t *testing.T) {
	says := func(reason, message string) func(stage) {
		return func(s stage) {
			s.Pods[0].Status, s.Volumes[0].Spec.MountOptions = v1.PodStatus{Phase: v1.PodPending}, []string{"bad"}
			s.warn("p", reason, message)
		}
	}
	fails := func(why string) func(stage) {
		return says("FailedMount", `MountVolume.SetUp failed for volume "pv-c" : `+why)
	}
	checkInUse(t, []situation{
		{"a hidden path", fails(`path "/mnt/pv-c" does not exist`), []Cause{PathNotVisible},
			[]string{"mount that disk in its place again. } {If it is there", "extraMounts", "/var/mnt", "!hostPath"}},
		{"a hidden host path", fails("hostPath type check failed: /mnt/pv-c is not a directory"), []Cause{PathNotVisible}, nil},
		{"options on a host path", fails("mount options are not supported for this volume type"), []Cause{MountFailed}, []string{`"mountOptions":null`, "delete the pod"}},
		{"bad options", fails("mount failed: exit status 32"), []Cause{MountFailed}, []string{"with the PV's mount options"}},
		{"a failing disk", fails("mount failed: input/output error"), []Cause{MountFailed}, []string{"disk fails", "!mountOptions"}},
		{"something new", fails("gremlins"), []Cause{MountFailed}, []string{"gremlins", "on node a"}},
		{"a volume that is no claim", says("FailedMount", `MountVolume.SetUp failed for volume "config" : not found`),
			[]Cause{Unknown}, []string{"after a FailedMount warning", "on node a"}},
		{"a long chown", says("VolumePermissionChangeInProgress", "processed 9 files"), []Cause{SlowOwnership}, []string{"OnRootMismatch"}},
		{"a directory as a device", func(s stage) {
			s.Pods[0].Status.Phase, s.Pods[0].Spec.Containers = v1.PodPending, []v1.Container{{VolumeDevices: make([]v1.VolumeDevice, 1)}}
		}, []Cause{MountFailed}, []string{"volumeMounts"}},
		{"a subPath", func(s stage) {
			s.Pods[0].Status = v1.PodStatus{Phase: v1.PodPending, ContainerStatuses: []v1.ContainerStatus{
				{State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Message: "failed to create subPath directory"}}},
			}}
		}, []Cause{MountFailed}, []string{"subPath"}},
		{"a crash loop", func(s stage) {
			s.Pods[0].Status.ContainerStatuses = []v1.ContainerStatus{{State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
		}, []Cause{PodFailing}, []string{"volumes --usage"}},
	})
}

func TestClaimThatNoProvisionerGetsToSee(t *testing.T) {
	check(t, []situation{
		{"no node has room", func(s stage) {
			for node, room := range map[string]string{"a": "100Mi", "b": "900Mi", "tainted": "9Gi"} {
				s.node(node, map[string][]string{"tainted": {storageTaint}}[node]...)
				last(&s.Capacities, storagev1.CSIStorageCapacity{StorageClassName: "local", MaximumVolumeSize: new(resource.MustParse(room))}).
					NodeTopology = &metav1.LabelSelector{MatchLabels: map[string]string{v1.LabelHostname: node}}
			}
			s.claim("c", "local")
			s.unschedulable("2 node(s) did not have enough free storage.", "c")
		}, []Cause{NoCapacity}, []string{"asks for 1Gi, which is 124Mi too much", "900Mi, on node b"}},
		{"the controller is denied its Lease", func(s stage) {
			s.Install.Deployment.Status.ReadyReplicas = 0
			s.LeaseEvents = []v1.Event{{Message: "leases is forbidden", LastTimestamp: metav1.Now()}}
		}, []Cause{LeaseDenied}, []string{"leases is forbidden"}},
		{"a denial is long over", func(s stage) {
			s.Install.Deployment.Status.ReadyReplicas = 0
			s.LeaseEvents = []v1.Event{{LastTimestamp: metav1.NewTime(s.Taken.Add(-time.Hour))}}
		}, []Cause{ControllerDown}, nil},
		{"the class's provisioner is misspelt", func(s stage) {
			s.Classes[0].Provisioner = "anynode.io/local"
			s.claim("c", "local").Annotations[storagehelpers.AnnSelectedNode] = "a"
			s.warn("c", "ExternalProvisioning", "Waiting for a volume to be created").Source.Component = "persistentvolume-controller"
		}, []Cause{NoProvisioner}, []string{names.Provisioner}},
		{"the pod names its node", func(s stage) {
			s.node("a")
			s.pv("disk", "manual", "a")
			s.claim("c", "manual")
			s.pod("p", "c").Spec.NodeName = "a"
		}, []Cause{SkipsScheduler}, nil},
		{"a quota refuses an ephemeral volume's claim", func(s stage) {
			s.pod("p").Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}}}
			s.warn("p", "FailedBinding", "ephemeral volume data: create PVC p-data: exceeded quota")
		}, []Cause{ClaimRefused}, []string{"exceeded quota"}},
		{"a StatefulSet's claim was refused, and then made", func(s stage) {
			s.StatefulSets = []appsv1.StatefulSet{{ObjectMeta: meta("refused")}, {ObjectMeta: meta("mended")}}
			s.warn("refused", "FailedCreate", "create Pod db-0 in StatefulSet db failed error: failed to create PVC data-db-0: exceeded quota")
			s.warn("mended", "FailedCreate", "create Claim data-db-0 for Pod db-0 in StatefulSet db failed error: exceeded quota")
			s.warn("mended", "SuccessfulCreate", "create Claim data-db-0 Pod db-0 in StatefulSet db success").Type = v1.EventTypeNormal
		}, []Cause{ClaimRefused}, []string{"statefulset/refused", "!mended"}},
		{"an ephemeral volume's name is taken", func(s stage) {
			s.claim("p-data", "local")
			s.pod("p").Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}}}
		}, []Cause{ClaimNotOwned}, nil},
	})
}

func TestOneFindingHasOneCause(t *testing.T) {
	check(t, []situation{
		{"unknown causes stay apart unless their warnings are the same", func(s stage) {
			s.node("a")
			for pod, warning := range map[string]string{"p": "no cpu", "q": "no cpu", "r": "no port"} {
				s.pod(pod)
				s.warn(pod, "FailedScheduling", warning)
			}
		}, []Cause{Unknown, Unknown}, nil},
		{"the code counts, and not the words", func(s stage) {
			s.refuse(errcode.NodeLabel.Wrap(errors.New("a; mount the disk again")))
		}, []Cause{Refused}, []string{"The label that ties"}},
		{"a hung disk is named", func(s stage) { s.refuse(faults(task.Hung)) }, []Cause{DiskHung}, []string{"a detail"}},
	})
}

func TestPodWhoseClaimWasDeleted(t *testing.T) {
	deleted := func(s stage, policy v1.PersistentVolumeReclaimPolicy) *v1.PersistentVolume {
		s.pod("p", "c")
		pv := s.pv("pv-c", "local", "a")
		pv.Spec.ClaimRef, pv.Spec.PersistentVolumeReclaimPolicy = &v1.ObjectReference{Namespace: "shop", Name: "c", UID: "uid-c"}, policy
		pv.Status.Phase = v1.VolumeReleased
		return pv
	}
	undelete, create := []string{"undelete -n shop c", "!Create the claim"}, []string{"!undelete", "Create the claim"}
	check(t, []situation{
		{"its volume is kept", func(s stage) { deleted(s, v1.PersistentVolumeReclaimRetain) }, []Cause{MissingClaim}, undelete},
		{"its volume is being deleted", func(s stage) { deleted(s, v1.PersistentVolumeReclaimDelete) }, []Cause{MissingClaim}, create},
		{"the kept volume is of another namespace", func(s stage) {
			deleted(s, v1.PersistentVolumeReclaimRetain).Spec.ClaimRef.Namespace = "other"
		}, []Cause{MissingClaim}, create},
	})
}
