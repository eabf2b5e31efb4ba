package move

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// foreseeFromTemplates adds the future pods of Kubernetes' own workloads.
func (n *namespace) foreseeFromTemplates(claims []*v1.PersistentVolumeClaim) {
	for _, set := range n.statefulSets.Items {
		n.foreseeReplicas(&set, claims)
	}
	for _, deployment := range n.deployments.Items {
		n.foresee("Deployment", deployment.ObjectMeta, deployment.Spec.Template, ptr.Deref(deployment.Spec.Replicas, 1) > 0)
	}
	for _, job := range n.jobs.Items {
		if !hasFinished(&job) {
			n.foresee("Job", job.ObjectMeta, job.Spec.Template, !ptr.Deref(job.Spec.Suspend, false))
		}
	}
	for _, cronJob := range n.cronJobs.Items {
		n.foresee("CronJob", cronJob.ObjectMeta, cronJob.Spec.JobTemplate.Spec.Template, false)
	}
}

// foresee adds the pod of a template, unless it has no claim or such a pod exists.
func (n *namespace) foresee(kind string, workload metav1.ObjectMeta, template v1.PodTemplateSpec, isWanted bool) {
	pod := n.podFrom(template, "the next pod of "+kind+" "+workload.Name)
	if len(pod.claims) == 0 || workload.DeletionTimestamp != nil {
		return
	}
	isOfTemplate := func(other *Pod) bool {
		hasClaims := !slices.ContainsFunc(pod.claims, func(claim cache.ObjectName) bool { return !slices.Contains(other.claims, claim) })
		return hasClaims && other.staysAround() && labels.SelectorFromSet(template.Labels).Matches(labels.Set(other.Labels))
	}
	if !slices.ContainsFunc(n.users[pod.claims[0].Name], isOfTemplate) {
		pod.isWanted = isWanted
		n.addFuture(pod)
	}
}

// staysAround is false for a pod that is yet to come, or on its way out.
func (p *Pod) staysAround() bool { return p.future == "" && p.DeletionTimestamp == nil }

// foreseeReplicas adds a pod for each ordinal that has a claim and no pod.
func (n *namespace) foreseeReplicas(set *appsv1.StatefulSet, claims []*v1.PersistentVolumeClaim) {
	if len(set.Spec.VolumeClaimTemplates) == 0 {
		n.foresee("StatefulSet", set.ObjectMeta, set.Spec.Template, ptr.Deref(set.Spec.Replicas, 1) > 0)
		return
	}
	for _, claim := range claims {
		ordinal, isOfSet := ordinalOfClaim(set, claim.Name)
		name := fmt.Sprint(set.Name, "-", ordinal)
		isThatPod := func(pod *Pod) bool { return pod.Name == name && pod.DeletionTimestamp == nil }
		if !isOfSet || slices.ContainsFunc(n.users[claim.Name], isThatPod) {
			continue
		}
		pod := n.podFrom(replicaTemplate(set, name), "the next pod "+name+" of StatefulSet "+set.Name)
		index := ordinal - firstOrdinal(set)
		pod.Name, pod.isWanted = name, index >= 0 && index < int(ptr.Deref(set.Spec.Replicas, 1))
		n.addFuture(pod)
	}
}

func ordinalOfClaim(set *appsv1.StatefulSet, claim string) (ordinal int, isOfSet bool) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		if ordinal, isOfSet = ordinalAfter(template.Name+"-"+set.Name, claim); isOfSet {
			return ordinal, true
		}
	}
	return 0, false
}

// ordinalAfter reads the name PREFIX-ORDINAL.
func ordinalAfter(prefix, name string) (ordinal int, matches bool) {
	suffix, hasPrefix := strings.CutPrefix(name, prefix+"-")
	number, err := strconv.ParseUint(suffix, 10, 31)
	return int(number), hasPrefix && err == nil
}

func firstOrdinal(set *appsv1.StatefulSet) int {
	return int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
}

// replicaTemplate gives the set's template the claims of one replica. They replace its volumes of the same names.
func replicaTemplate(set *appsv1.StatefulSet, pod string) v1.PodTemplateSpec {
	template := set.Spec.Template
	template.Spec.Volumes = slices.Clone(template.Spec.Volumes)
	for _, claim := range set.Spec.VolumeClaimTemplates {
		source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod}}
		template.Spec.Volumes = slices.DeleteFunc(template.Spec.Volumes, func(v v1.Volume) bool { return v.Name == claim.Name })
		template.Spec.Volumes = append(template.Spec.Volumes, v1.Volume{Name: claim.Name, VolumeSource: source})
	}
	return template
}

func hasFinished(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		isFinal := c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed
		return isFinal && c.Status == v1.ConditionTrue
	})
}

// foreseeFromRecords adds the pods of operators, which have no template to read, for claims that nothing else speaks for.
func (w *World) foreseeFromRecords(n *namespace, claims []*v1.PersistentVolumeClaim) {
	for _, claim := range claims {
		pv := w.VolumeOf(cache.MetaObjectToName(claim))
		if pv == nil || len(n.users[claim.Name]) > 0 {
			continue
		}
		spec, isRecorded := recordedPlacement(pv)
		if !isRecorded {
			continue
		}
		pod := n.podFrom(v1.PodTemplateSpec{Spec: spec}, fmt.Sprintf("the last pod of claim %s (in its PV's annotation %s)", claim.Name, names.PodPlacement))
		pod.claims = []cache.ObjectName{cache.MetaObjectToName(claim)}
		n.addFuture(pod)
	}
}

func (n *namespace) podFrom(template v1.PodTemplateSpec, description string) *Pod {
	// Each pod has ephemeral claims of its own.
	template.Spec.Volumes = filter(template.Spec.Volumes, func(v v1.Volume) bool { return v.Ephemeral == nil })
	pod := trim(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: n.name, Labels: template.Labels}, Spec: template.Spec})
	pod.future, pod.pinnedTo, pod.Spec.NodeName = description, template.Spec.NodeName, ""
	return pod
}

func (n *namespace) addFuture(pod *Pod) {
	n.future = append(n.future, pod)
	n.addUser(pod)
}
