package mover

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// gatherRequests lets the annotations of one command arrive together, so that their pod is stopped once.
const gatherRequests = 300 * time.Millisecond

func (m *Mover) volumeChanged(pv *v1.PersistentVolume) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if move.HasRequest(pv.ObjectMeta) || volume.IsMoving(pv) || len(m.evacuating) > 0 {
		m.requests.AddAfter(pv.Name, gatherRequests)
	}
}

// claimChanged answers a request that was put on a claim. Only admins may move data, and a claim is its tenant's to write.
func (m *Mover) claimChanged(claim *v1.PersistentVolumeClaim) {
	if move.HasRequest(claim.ObjectMeta) {
		m.Events.Eventf(claim, v1.EventTypeWarning, names.ReasonMoveIgnored, "A move is asked for on the PV, so the annotation on this claim does nothing. "+
			"Remove it, and have an admin run: kubectl anynode move %s -n %s", claim.Name, claim.Namespace)
	}
}

func (m *Mover) nodeChanged(node *v1.Node) {
	isEvacuating := move.IsEvacuating(node)
	if wasEvacuating := m.setEvacuating(node.Name, isEvacuating); isEvacuating || wasEvacuating {
		for _, pv := range m.Cluster.VolumesOn(node) {
			m.requests.Add(pv.Name)
		}
	}
}

func (m *Mover) setEvacuating(node string, evacuating bool) (was bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	was = m.evacuating.Has(node)
	m.evacuating.Delete(node)
	if evacuating {
		m.evacuating.Insert(node)
	}
	return was
}

// consider starts a job for a PV that is to move and has none.
func (m *Mover) consider(ctx context.Context, name string) error {
	if id, unsure := m.unsaved[name]; unsure {
		if err := m.journal.Delete(ctx, id); err != nil {
			return err
		}
		delete(m.unsaved, name)
	}
	pv, err := m.Cluster.Volumes.Lister().Get(name)
	if err != nil {
		return nil //nolint:nilerr // A PV that is being swapped comes here again.
	}
	if volume.IsMoving(pv) {
		return m.removeStaleMark(ctx, pv)
	}
	asked := move.RequestOf(pv).To != ""
	if !move.IsOurs(pv, m.Takeover) || m.isTaken(name, asked) {
		return nil
	}
	from, err := move.NodeOf(pv, m.Takeover, m.Cluster.AllNodes())
	switch {
	case asked && err != nil:
		m.Events.Eventf(pv, v1.EventTypeWarning, names.ReasonMoveWaiting, "Cannot tell where the data is: %v", err)
		return err
	case asked && pv.Status.Phase == v1.VolumeReleased:
		m.Events.Event(pv, v1.EventTypeWarning, names.ReasonMoveWaiting, "Only a bound PV can be moved; give this one a claim")
		return nil
	case err != nil, pv.Status.Phase != v1.VolumeBound, pv.Spec.ClaimRef == nil:
		return nil //nolint:nilerr // Nobody has asked to move a PV without a node.
	}
	// The mark of a failure lasts until an admin asks for the move, or the evacuation ends.
	switch isEvacuated := move.IsEvacuating(from); {
	case hasFailedForGood(pv) && (asked || !isEvacuated):
		return m.Cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { delete(pv.Annotations, names.MoveFailed) })
	case hasFailedForGood(pv), !asked && !isEvacuated:
		return nil
	}
	return m.start(ctx, pv, from)
}

func hasFailedForGood(pv *v1.PersistentVolume) bool {
	return metav1.HasAnnotation(pv.ObjectMeta, names.MoveFailed)
}

func (m *Mover) start(ctx context.Context, pv *v1.PersistentVolume, from *v1.Node) error {
	ref, request := pv.Spec.ClaimRef, move.RequestOf(pv)
	asked := request.To != ""
	// An ephemeral claim leaves the node with its pod, in the drain that follows an evacuation.
	claim := m.Cluster.ClaimOf(pv)
	if isEphemeral := claim != nil && volume.IsEphemeral(claim); isEphemeral && !asked {
		return nil
	}
	entry := move.Entry{ID: rand.String(10), Job: move.Job{
		Namespace: ref.Namespace, From: from.Name, Evacuation: !asked, Refused: m.refusedBefore(pv.Name),
		Volumes: []move.Volume{{Claim: ref.Name, ClaimUID: ref.UID, Request: request, PV: pv}},
	}}
	if m.whyUnwanted(&entry) != "" {
		// The claim is on its way out, or the cache of claims is behind.
		m.requests.AddAfter(pv.Name, 10*time.Second)
		return nil
	}
	entry.Enter(move.Checking)
	saved, err := m.journal.Save(ctx, entry)
	if err != nil {
		m.unsaved[pv.Name] = entry.ID
		return err
	}
	m.runner.Start(ctx, saved)
	return nil
}

// isTaken says whether a job has the PV. An evacuation also waits while the journal
// of a failed move remains, or it would stop the same pods again and again.
func (m *Mover) isTaken(pv string, asked bool) bool {
	return slices.ContainsFunc(m.entries(), func(e *move.Entry) bool {
		isResting := e.Job.Failed && e.Job.Retry == move.RetryLater && !asked
		return e.Job.Has(pv) && (!move.IsOver(e.Phase) || isResting)
	})
}

// refusedBefore returns the nodes that the PV's latest move has given up, if that has left it to the next to find another.
func (m *Mover) refusedBefore(pv string) map[string]string {
	for _, e := range slices.Backward(m.entries()) {
		if e.Job.Has(pv) && e.Job.Retry == move.RetryElsewhere && time.Since(e.Since) < retryAfter {
			return refusedAfter(e.Job)
		}
	}
	return nil
}

// removeStaleMark frees a PV whose move has no journal, as after a restore from a backup.
func (m *Mover) removeStaleMark(ctx context.Context, pv *v1.PersistentVolume) error {
	id := pv.Annotations[names.Moving]
	if slices.ContainsFunc(m.entries(), func(e *move.Entry) bool { return e.ID == id }) {
		return nil
	}
	if lasts, err := m.Jobs.Lasts(ctx, id); lasts || err != nil {
		return err
	}
	if volume.IsParked(pv) {
		// Only the journal knew which copy is the truth.
		m.Events.Eventf(pv, v1.EventTypeWarning, names.ReasonMoveWaiting, "The PV is parked, and its move's journal, ConfigMap %s/%s, is gone. "+
			"No data is removed; see docs/how-to/moving.md#if-a-journal-is-lost", m.Namespace, m.journal.Name(id))
		return nil
	}
	return m.Cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { delete(pv.Annotations, names.Moving) })
}

// whyUnwanted says why a move that is not yet committed must end, or "". It reads only caches.
func (m *Mover) whyUnwanted(e *move.Entry) string {
	for _, v := range e.Job.Volumes {
		claim, err := m.Cluster.Claims.Lister().PersistentVolumeClaims(e.Job.Namespace).Get(v.Claim)
		if err != nil || claim.UID != v.ClaimUID || claim.DeletionTimestamp != nil {
			return "claim " + v.Claim + " was deleted"
		}
		pv, err := m.Cluster.Volumes.Lister().Get(v.PV.Name)
		if e.Job.ParkedAt.IsZero() && (err != nil || pv.UID != v.PV.UID) {
			return "PV " + v.PV.Name + " was deleted or replaced"
		}
		if err == nil && v.Request.To != "" && move.RequestOf(pv) != v.Request {
			return "it was cancelled"
		}
		if err == nil && e.Job.To == "" && pv.Annotations[names.MoveAgain] == e.ID {
			// The next move knows nothing of the refusals that this one has met.
			return "it was asked for again"
		}
		if err == nil && e.Job.To == "" && hasFailedForGood(pv) {
			return "the move that took it along has failed"
		}
	}
	from, err := m.Cluster.Nodes.Lister().Get(e.Job.From)
	switch {
	case err != nil:
		return "node " + e.Job.From + " was deleted"
	case e.Job.Evacuation && !move.IsEvacuating(from):
		return "the evacuation was cancelled"
	}
	if _, err := m.Cluster.Nodes.Lister().Get(e.Job.To); e.Job.To != "" && err != nil {
		return "node " + e.Job.To + " was deleted"
	}
	return ""
}
