package nodefit

import (
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// ImpairedVolumes is the key of a passing taint that outlasts its cause.
const ImpairedVolumes = "NodeWithImpairedVolumes"

// State is what a passing taint says about its node.
type State struct {
	// Meaning is a clause about the node.
	Meaning string
	// Clears says, in whole sentences, how the taint goes away.
	Clears string
}

const (
	clearsByLeaving  = "It does not clear: the node is about to go. Let a new node take the pod, and copy off any local data that is needed."
	clearsByStarting = "Whatever set it removes it once the node is ready. If it stays, look at the node's start-up DaemonSets."
)

var stateByKey = map[string]State{
	v1.TaintNodeUnschedulable: {"the node is cordoned",
		"It clears when the node is uncordoned. Do that once its maintenance is over."},
	v1.TaintNodeNotReady: {"the kubelet reports that the node is not ready",
		"It clears by itself once the node is Ready. Check its container runtime and network plugin."},
	v1.TaintNodeUnreachable: {"the kubelet has stopped reporting",
		"It clears by itself once the kubelet reports again. Check the machine, its kubelet and its network. If it is gone for good, delete the node."},
	v1.TaintNodeMemoryPressure: {"the node is short of memory",
		"It clears by itself, by default five minutes after enough memory is free."},
	v1.TaintNodeDiskPressure: {"the node's system disk is nearly full",
		"It clears by itself, by default five minutes after enough space and inodes are free."},
	v1.TaintNodePIDPressure: {"the node is running out of process ids",
		"It clears by itself, by default five minutes after enough processes have ended."},
	v1.TaintNodeNetworkUnavailable: {"the node's network is not set up",
		"The network plugin or the cloud's route controller clears it. Check that they run."},
	v1.TaintNodeOutOfService: {"an admin has declared the node shut down",
		"It is removed by hand, once the node is back. If it is gone for good, delete the node."},
	"node.cloudprovider.kubernetes.io/uninitialized": {"the cloud's controller has not set the node up yet",
		"The cloud-controller-manager clears it. Check that it runs."},
	"node.cloudprovider.kubernetes.io/shutdown": {"the node's machine is stopped",
		"It clears when the machine is started again."},
	names.EvacuateTaint: {"the node's volumes are being moved to other nodes",
		"It stays until it is removed. See the moves with `kubectl anynode moves`, or end them with `kubectl anynode evacuate NODE --cancel`."},
	ImpairedVolumes: {"an EBS volume is stuck attaching to the node, which leaves its local disks unharmed",
		"It does not clear by itself. Force-detach the stuck volume or restart the instance, then remove the taint."},
	"DeletionCandidateOfClusterAutoscaler": {"the autoscaler thinks that the node is not needed",
		"The autoscaler clears it when the node is needed again."},
	"cloud.google.com/impending-node-termination": {"the cloud is taking the node's machine back", clearsByLeaving},
	"ToBeDeletedByClusterAutoscaler":              {"the autoscaler is removing the node", clearsByLeaving},
	"karpenter.sh/disrupted":                      {"Karpenter is removing the node", clearsByLeaving},
	"karpenter.sh/unregistered":                   {"Karpenter has not registered the node yet", clearsByStarting},
}

var stateByPrefix = map[string]State{
	"ignore-taint.cluster-autoscaler.kubernetes.io/":  {"the node is still starting", clearsByStarting},
	"startup-taint.cluster-autoscaler.kubernetes.io/": {"the node is still starting", clearsByStarting},
	"node.cloudprovider.kubernetes.io/": {"the cloud reports a condition of the node",
		"The cloud-controller-manager clears it when the condition ends."},
	"node.kubernetes.io/": {"Kubernetes reports a condition of the node", "It clears when the condition ends."},
}

// StateOf returns the state that a passing taint marks.
func StateOf(taint v1.Taint) (state State, isPassing bool) {
	if state, known := stateByKey[taint.Key]; known {
		return state, true
	}
	state, isPassing = stateByPrefix[taint.Key[:strings.Index(taint.Key, "/")+1]]
	return state, isPassing
}
