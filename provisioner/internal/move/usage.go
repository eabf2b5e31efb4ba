package move

import (
	"encoding/json"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	// MaxClaims is how many claims can move together. A journal must fit a ConfigMap, which holds 1 MiB.
	MaxClaims = 100
	// maxPlacement bounds the bytes that a pod's rules add to a PV, and so to a journal.
	maxPlacement = 2 << 10
)

// Usage is what a pod shows about its claims. It is recorded on their PVs, for a move at a time when there is no pod to ask.
// It is comparable, so that it can wait in a work queue after its pod has gone.
type Usage struct {
	Namespace string
	// claims are joined by commas.
	claims string
	// placement is the JSON of a placement, or empty for a pod whose workload can be asked.
	placement string
}

// placement is the part of a pod's spec that says which nodes it accepts.
type placement struct {
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	NodeAffinity *v1.NodeSelector  `json:"nodeAffinity,omitempty"`
	Tolerations  []v1.Toleration   `json:"tolerations,omitempty"`
}

// UsageOf leaves out the pod's ephemeral claims, which never move.
func UsageOf(pod *v1.Pod) Usage {
	claims := sets.New[string]()
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			claims.Insert(v.PersistentVolumeClaim.ClaimName)
		}
	}
	usage := Usage{Namespace: pod.Namespace, claims: strings.Join(sets.List(claims), ",")}
	if !IsOfOperator(pod) {
		return usage
	}
	rules := placement{NodeSelector: pod.Spec.NodeSelector}
	// Every pod is given two tolerations that expire, and they admit it nowhere.
	rules.Tolerations = filter(pod.Spec.Tolerations, func(t v1.Toleration) bool { return t.TolerationSeconds == nil })
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		rules.NodeAffinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if data, err := json.Marshal(rules); err == nil && len(data) <= maxPlacement {
		usage.placement = string(data)
	}
	return usage
}

// IsOfOperator says whether the pod has a controller that is not one of Kubernetes' own, whose template a plan could read.
func IsOfOperator(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && !slices.Contains([]string{"apps/v1", "batch/v1"}, owner.APIVersion)
}

// Claims returns the names of the claims that the pod uses.
func (u Usage) Claims() []string { return splitNames(u.claims) }

// Tells says whether there is anything to record for one of the claims. That a claim is used
// alone matters only if it has an owner, since a move would otherwise go by that.
func (u Usage) Tells(claim *v1.PersistentVolumeClaim) bool {
	if len(claim.OwnerReferences) > 0 {
		return true
	}
	return u.placement != "" || u.claims != claim.Name
}

// Record adds the usage to the annotations of one claim's PV. Claims that no longer exist are forgotten.
func (u Usage) Record(pv *v1.PersistentVolume, claim string, exists func(claim string) bool) {
	earlier, _ := UsedWith(pv)
	mates := sets.New(filter(earlier, exists)...).Insert(u.Claims()...).Delete(claim)
	// One more than can move is enough to refuse the move.
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.UsedWith, strings.Join(sets.List(mates)[:min(len(mates), MaxClaims)], ","))
	if u.placement != "" {
		pv.Annotations[names.PodPlacement] = u.placement
	}
}

// UsedWith returns the claims that some pod has used together with the PV's.
func UsedWith(pv *v1.PersistentVolume) (claims []string, isRecorded bool) {
	value, isRecorded := pv.Annotations[names.UsedWith]
	return splitNames(value), isRecorded
}

func recordedPlacement(pv *v1.PersistentVolume) (spec v1.PodSpec, isRecorded bool) {
	var rules placement
	if json.Unmarshal([]byte(pv.Annotations[names.PodPlacement]), &rules) != nil {
		return spec, false
	}
	affinity := &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: rules.NodeAffinity}}
	return v1.PodSpec{NodeSelector: rules.NodeSelector, Tolerations: rules.Tolerations, Affinity: affinity}, true
}

// splitNames reads a list that an admin may have edited.
func splitNames(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
