// Package explain says why pods, claims, PVs and snapshots are stuck, and what to do about it.
//
// Each rule is a pure function over a view that knows one cause. A rule
// speaks only of what the view shows: when none fits, the events are shown.
package explain

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/workload"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// The kinds of object that can be asked about.
const (
	Pod      = "pod"
	Claim    = "pvc"
	Volume   = "pv"
	Snapshot = "volumesnapshot"
)

// All explains everything in the view that is stuck. The flags are added to each command of a fix.
func All(s *view.View, flags kubectl.Flags) Report {
	w := newWorld(s)
	var found []Finding
	for _, pod := range pointers(s.Pods) {
		// What holds up a helper of ours is told with its claim.
		if w.isStuck(pod) && pod.Labels[names.HelperLabel] == "" {
			found = append(found, w.explainPod(pod)...)
		} else if isCrashing(pod) && len(w.nativeClaims(pod)) > 0 {
			found = append(found, affecting(w.aboutStartedPod(pod), podTarget(pod))...)
		}
	}
	if d := s.Install.Deployment; d != nil && (s.Namespace == "" || s.Namespace == d.Namespace) {
		found = append(found, affecting(w.controllerProblem(), deploymentTarget(d))...)
	}
	for _, missing := range workload.MissingPods(s) {
		p := w.fitOf(missing.Pod)
		found = append(found, affecting(untoleratedTaint(w, p, p.taintGroups()), missing.Workload)...)
	}
	for _, set := range pointers(s.StatefulSets) {
		found = append(found, w.setLacksClaim(set)...)
	}
	for _, claim := range pointers(s.Claims) {
		found = append(found, w.explainClaim(claim)...)
	}
	for _, pv := range pointers(s.Volumes) {
		if ref := pv.Spec.ClaimRef; s.Namespace == "" || ref != nil && ref.Namespace == s.Namespace {
			found = append(found, w.explainReleased(pv)...)
			if pv.Status.Phase != v1.VolumeBound {
				found = append(found, affecting(volumeTerminating(w, pv), volumeTarget(pv))...)
			}
		}
	}
	report := w.report(append(found, w.explainSnapshots()...), flags)
	report.NotLookedAt = w.notLookedAt()
	return report
}

// One explains one object. For a PV, the view must be of its claim's namespace.
func One(s *view.View, target kubectl.Target, flags kubectl.Flags) (Report, error) {
	w := newWorld(s)
	name := key{target.Namespace, target.Name}
	var found []Finding
	switch pod, claim, pv := w.pods[name], w.claim(name.namespace, name.name), w.objects.Volume(target.Name); {
	case target.Kind == Pod && pod != nil:
		found = w.askedAboutPod(pod)
	case target.Kind == Claim && claim != nil:
		found = w.askedAboutClaim(claim)
	case target.Kind == Volume && pv != nil:
		found = w.askedAboutVolume(pv)
	case target.Kind == Snapshot && w.snapshots[name] != nil:
		found = w.askedAboutSnapshot(w.snapshots[name])
	default:
		return Report{}, w.notFound(target)
	}
	return w.report(found, flags), nil
}

func (w *world) notFound(target kubectl.Target) error {
	part, candidates := view.Volumes, namesIn("", w.Volumes)
	switch target.Kind {
	case Pod:
		part, candidates = view.Pods, namesIn(target.Namespace, w.Pods)
	case Claim:
		part, candidates = view.Claims, namesIn(target.Namespace, w.Claims)
	case Snapshot:
		part, candidates = view.Snapshots, namesIn(target.Namespace, w.Snapshots)
	}
	where := ""
	if target.Namespace != "" {
		where = " in namespace " + target.Namespace
	}
	if slices.Contains(w.Unseen, part) {
		return fmt.Errorf("you may not list %s%s; ask for that permission", part, where)
	}
	if near := nearest(target.Name, candidates); near != "" {
		return fmt.Errorf("there is no %s%s; did you mean %s/%s?", target, where, target.Kind, near)
	}
	return fmt.Errorf("there is no %s%s", target, where)
}
