package moving

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// LeavingSnapshots returns the snapshots that can follow their claims, and are yet to arrive. None is once the evacuation has been cancelled.
func (c *Cluster) LeavingSnapshots(ctx context.Context, api snapshot.Client, world *move.World, e Evacuation) (rows []Row, err error) {
	e.Node, err = c.Client.CoreV1().Nodes().Get(ctx, e.Node.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil || !e.IsBegun() {
		return nil, err
	}
	contents, err := api.Contents(ctx)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, content := range contents {
		stored, err := snapshot.Read(content)
		if err != nil || !stored.IsTaken() || content.DeletionTimestamp != nil {
			continue
		}
		owner := content.Spec.VolumeSnapshotRef
		to, found := stored.Destination(world.VolumeOf(cache.NewObjectName(owner.Namespace, stored.Claim)))
		toNode := world.Node(to.Node)
		hasWayOut := found && toNode != nil && !move.IsEvacuatingPath(toNode, to.Base)
		leaves := e.has(stored.Place) && hasWayOut && !stored.IsShared(content, contents)
		if !leaves && (stored.Spare == nil || !e.has(*stored.Spare)) {
			continue
		}
		rows = append(rows, Row{
			ID: content.Name, Namespace: owner.Namespace, Claims: []string{fmt.Sprintf("%s (snapshot %s)", stored.Claim, owner.Name)}, To: to.Node,
			Status: journal.Status{Phase: move.Copying, Cause: c.whyNotCopied(ctx, owner)},
		})
	}
	return rows, nil
}

// Snapshot is one that an evacuation finds on its node or drive.
type Snapshot struct {
	Name  cache.ObjectName
	Bytes int64
	// Stays says why it cannot follow its claim, and is empty if it does.
	Stays string
}

// Snapshots says what the plan means for the snapshots that are there.
func (e Evacuation) Snapshots(ctx context.Context, api snapshot.Client, world *move.World, plan Plan) ([]Snapshot, error) {
	contents, err := api.Contents(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	var found []Snapshot
	for _, content := range contents {
		stored, err := snapshot.Read(content)
		if err != nil || content.DeletionTimestamp != nil {
			continue
		}
		if !stored.IsTaken() || !e.has(stored.Place) {
			continue
		}
		owner := content.Spec.VolumeSnapshotRef
		s := Snapshot{Name: cache.NewObjectName(owner.Namespace, owner.Name), Bytes: stored.Bytes}
		pv := world.VolumeOf(cache.NewObjectName(owner.Namespace, stored.Claim))
		to, hasLeft := stored.Destination(pv)
		switch {
		case pv == nil:
			s.Stays = "its claim " + stored.Claim + " is gone"
		case stored.IsShared(content, contents):
			s.Stays = "another VolumeSnapshotContent has its data too"
		case !plan.Has(pv.Name) && (!hasLeft || e.has(to)):
			s.Stays = "its claim " + stored.Claim + " does"
		}
		found = append(found, s)
	}
	return found, nil
}

// HasSnapshots says whether a VolumeSnapshotContent is known to have its data there.
func (e Evacuation) HasSnapshots(ctx context.Context, api snapshot.Client) bool {
	contents, _ := api.Contents(ctx) // A cluster without the CRDs has none.
	return slices.ContainsFunc(contents, func(content *snapshot.Content) bool {
		stored, err := snapshot.Read(content)
		return err == nil && e.has(stored.Place)
	})
}

func (e Evacuation) has(place snapshot.Place) bool {
	return volume.Matcher(place.Affinity)(e.Node) && e.Covers(place.Base)
}

// whyNotCopied is the latest warning, or empty. Without the right to read events, a wait only lacks its reason.
func (c *Cluster) whyNotCopied(ctx context.Context, owner v1.ObjectReference) string {
	events, err := c.Client.CoreV1().Events(owner.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.Set{"involvedObject.uid": string(owner.UID), "reason": names.ReasonMoveWaiting}.String(),
	})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(events.Items, func(a, b v1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}
