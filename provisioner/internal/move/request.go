// Package move is what the controller and the plugin both know about moving a volume:
// how a move is asked for, what it takes along, where it may go, and what its journal holds.
package move

import (
	"cmp"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// Request is where an admin wants a volume. The zero value asks for nothing.
type Request struct {
	// To is a node, or names.AnyNode. The volume's own node means another of its drives.
	To string `json:"to,omitempty"`
	// ToPath is empty if the rules of placement are to choose.
	ToPath string `json:"toPath,omitempty"`
}

// NewRequest takes a node and a path as people type them. A path alone asks for nothing, since its node may be yet to come.
func NewRequest(to, toPath string) Request {
	r := Request{To: strings.ToLower(strings.TrimPrefix(strings.TrimSpace(to), "node/"))}
	if toPath = strings.TrimSpace(toPath); toPath != "" && r.To != "" {
		r.ToPath = path.Clean(toPath)
	}
	return r
}

// RequestOf reads a PV's annotations.
func RequestOf(pv *v1.PersistentVolume) Request {
	return NewRequest(pv.Annotations[names.MoveTo], pv.Annotations[names.MoveToPath])
}

// Ask writes the request into the PV's annotations.
func (r Request) Ask(pv *v1.PersistentVolume) {
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.MoveTo, r.To)
	delete(pv.Annotations, names.MoveToPath)
	if r.ToPath != "" {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.MoveToPath, r.ToPath)
	}
}

// Withdraw takes any request off the PV.
func Withdraw(pv *v1.PersistentVolume) {
	for _, key := range requestAnnotations {
		delete(pv.Annotations, key)
	}
}

var requestAnnotations = []string{names.MoveTo, names.MoveToPath, names.MoveUnmanaged, names.MoveMaxPause, names.MoveAgain, names.MoveBack, names.MoveFailed}

// HasRequest says whether Withdraw would change the object.
func HasRequest(object metav1.ObjectMeta) bool {
	return slices.ContainsFunc(requestAnnotations, func(key string) bool { return metav1.HasAnnotation(object, key) })
}

func allowsLoss(pv *v1.PersistentVolume) bool { return pv.Annotations[names.MoveUnmanaged] == "true" }

// IsMetBy says whether a volume that has been moved to this place is where the request wants it.
func (r Request) IsMetBy(node, base string) bool {
	return slices.Contains([]string{"", names.AnyNode, node}, r.To) && (r.ToPath == "" || r.ToPath == base)
}

// IsEvacuating says whether the node's volumes are to be moved away.
func IsEvacuating(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, IsEvacuateTaint)
}

// IsEvacuatingPath says whether a base path is to be emptied, with its node or with its drive.
func IsEvacuatingPath(node *v1.Node, base string) bool {
	return IsEvacuating(node) || nodefit.EvacuatedPathAbove(node, base) != ""
}

// EvacuationTarget is the node that an evacuation of this one moves volumes to, or names.AnyNode.
func EvacuationTarget(from *v1.Node) string {
	return cmp.Or(NewRequest(from.Annotations[names.EvacuateTo], "").To, names.AnyNode)
}

// EvacuateTaint is the taint that asks for an evacuation.
func EvacuateTaint() v1.Taint {
	return v1.Taint{Key: names.EvacuateTaint, Effect: v1.TaintEffectNoSchedule}
}

// IsEvacuateTaint says whether the taint asks for an evacuation.
func IsEvacuateTaint(taint v1.Taint) bool { return taint.Key == names.EvacuateTaint }
