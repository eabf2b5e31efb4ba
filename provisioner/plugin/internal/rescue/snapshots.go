package rescue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// SnapshotState says how a snapshot's data and its objects stand to each other.
type SnapshotState string

// The states of a snapshot.
const (
	Ready      SnapshotState = "Ready"
	Unfinished SnapshotState = "Unfinished"
	// Released: its content is retained, and its VolumeSnapshot is gone.
	Released SnapshotState = "Released"
	// Unlisted: no content stands for the data.
	Unlisted SnapshotState = "Unlisted"
	// NodeGone and Missing: a content stands for data that was not found.
	NodeGone SnapshotState = "NodeGone"
	Missing  SnapshotState = "Missing"
)

// Snapshot is a snapshot as its disk records it, or as its content does if the data was not found.
type Snapshot struct {
	// Handle is its name on the disk.
	Handle string `json:"handle"`
	// Namespace, Name and Claim are those that it was taken with.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Claim     string `json:"claim"`
	Node      string `json:"node"`
	BasePath  string `json:"basePath"`
	Bytes     int64  `json:"bytes"`
	// ReservedBytes is what its files take. Bytes is the size of its volume.
	ReservedBytes int64 `json:"reservedBytes,omitempty"`
	// TakenAt and Method are missing until it is complete.
	TakenAt time.Time   `json:"takenAt,omitzero"`
	Method  task.Method `json:"method,omitempty"`
	// Content is a VolumeSnapshotContent that stands for it.
	Content string        `json:"content,omitempty"`
	State   SnapshotState `json:"state"`

	node   *v1.Node
	record task.HeldRecord
	// contents stand for the data. Awaiting are those that only name its handle, as one that is written by hand does.
	contents, awaiting []*snapshot.Content
}

// IsLost says whether the snapshot's data was not found.
func (s Snapshot) IsLost() bool { return s.State == NodeGone || s.State == Missing }

// place is where a snapshot is. It has two while it is carried.
type place struct{ handle, disk string }

// objects are what the API server knows of snapshots.
type objects struct {
	contents []*snapshot.Content
	at       map[place][]*snapshot.Content
	awaiting map[string][]*snapshot.Content
	// snapshots is nil if they may not be listed.
	snapshots map[cache.ObjectName]*snapshot.Snapshot
}

func readObjects(ctx context.Context, api snapshot.Client) (*objects, error) {
	o := &objects{at: map[place][]*snapshot.Content{}, awaiting: map[string][]*snapshot.Content{}}
	var err error
	if o.contents, err = api.Contents(ctx); apierrors.IsNotFound(err) {
		return o, nil
	} else if err != nil {
		return nil, err
	}
	for _, content := range o.contents {
		o.index(content)
	}
	list, err := api.VolumeSnapshots(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return o, nil
	} else if err != nil {
		return nil, err
	}
	o.snapshots = map[cache.ObjectName]*snapshot.Snapshot{}
	for i := range list.Items {
		o.snapshots[cache.MetaObjectToName(&list.Items[i])] = &list.Items[i]
	}
	return o, nil
}

func (o *objects) index(content *snapshot.Content) {
	if handle := snapshot.AwaitedHandle(content); handle != "" {
		o.awaiting[handle] = append(o.awaiting[handle], content)
	}
	stored, err := snapshot.Read(content)
	if err != nil {
		return
	}
	for _, where := range []*snapshot.Place{&stored.Place, stored.Spare} {
		if where != nil {
			key := place{stored.Name, where.Disk.ID}
			o.at[key] = append(o.at[key], content)
		}
	}
}

// isWanted is false for a content that only its policy keeps.
func (o *objects) isWanted(content *snapshot.Content) bool {
	if o.snapshots == nil || content.Spec.DeletionPolicy != snapshot.Retain {
		return true
	}
	ref := content.Spec.VolumeSnapshotRef
	owner := o.snapshots[cache.NewObjectName(ref.Namespace, ref.Name)]
	// One without a UID is reserved for a snapshot that may be yet to come.
	return ref.UID == "" || (owner != nil && owner.UID == ref.UID)
}

// Snapshots returns all that the scans found, and what they should have. It must follow them, since a content is made before its data.
func Snapshots(ctx context.Context, api snapshot.Client, in *survey.Survey, scans []survey.Scan) ([]Snapshot, error) {
	known, err := readObjects(ctx, api)
	if err != nil {
		return nil, err
	}
	all := []Snapshot{}
	for _, scan := range scans {
		for _, held := range scan.Held {
			if held.Kind == task.SnapshotRecord || strings.HasPrefix(held.Attempt.Job, snapshot.NamePrefix) {
				all = append(all, known.found(scan.Node, held))
			}
		}
	}
	for _, content := range known.contents {
		if row, isLost := lost(content, in, scans); isLost {
			all = append(all, row)
		}
	}
	slices.SortFunc(all, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim), a.TakenAt.Compare(b.TakenAt))
	})
	return all, nil
}

func (o *objects) found(node *v1.Node, held task.HeldRecord) Snapshot {
	s := Snapshot{
		Handle: held.Volume, Namespace: held.Claim.Namespace, Name: held.Taken.Name, Claim: held.Claim.Name,
		Node: node.Name, BasePath: held.Base, Bytes: held.Bytes, TakenAt: held.Taken.At, Method: held.Taken.Method,
		ReservedBytes: held.Reserved(), node: node, record: held, contents: o.at[place{held.Volume, held.Disk.ID}], awaiting: o.awaiting[held.Volume],
	}
	if len(s.contents) == 0 {
		s.State = Unlisted
		return s
	}
	wanted := slices.IndexFunc(s.contents, o.isWanted)
	s.Content = s.contents[max(wanted, 0)].Name
	switch {
	case s.Method == "":
		s.State = Unfinished
	case wanted < 0:
		s.State = Released
	default:
		s.State = Ready
	}
	return s
}

// lost returns the row of a content whose node is gone, or whose disk was read and lacks the data.
func lost(content *snapshot.Content, in *survey.Survey, scans []survey.Scan) (_ Snapshot, isLost bool) {
	stored, err := snapshot.Read(content)
	if err != nil || !stored.IsTaken() {
		return Snapshot{}, false
	}
	owner := content.Spec.VolumeSnapshotRef
	row := Snapshot{
		Handle: stored.Name, Namespace: owner.Namespace, Name: owner.Name, Claim: stored.Claim, Node: stored.Node, BasePath: stored.Base,
		Bytes: stored.Bytes, TakenAt: stored.TakenAt, Method: stored.Method, Content: content.Name, State: NodeGone,
	}
	isHome := volume.Matcher(stored.Affinity)
	if !slices.ContainsFunc(in.Nodes, isHome) {
		return row, true
	}
	row.State = Missing
	lacksIt := func(scan survey.Scan) bool { return isHome(scan.Node) && lacks(scan, stored) }
	return row, content.DeletionTimestamp == nil && in.HadSnapshot(stored) && slices.ContainsFunc(scans, lacksIt)
}

func lacks(scan survey.Scan, stored snapshot.Stored) bool {
	wasRead := scan.Disks[stored.Base].Device != ""
	return wasRead && !slices.ContainsFunc(scan.Held, func(held task.HeldRecord) bool { return held.Volume == stored.Name })
}

// PickSnapshot returns the snapshot with this handle, provided that no VolumeSnapshot has it.
func PickSnapshot(all []Snapshot, handle string) (Snapshot, error) {
	named := slices.DeleteFunc(slices.Clone(all), func(s Snapshot) bool { return s.Handle != handle })
	switch found := slices.DeleteFunc(slices.Clone(named), Snapshot.IsLost); {
	case len(found) == 0 && len(named) > 0:
		return Snapshot{}, errors.New(named[0].Advice())
	case len(found) == 0:
		return Snapshot{}, fmt.Errorf("no disk has a record of %s; list what there is with: kubectl anynode snapshots", handle)
	case len(found) > 1:
		return Snapshot{}, fmt.Errorf("%s is both on %s and on %s; choose with --node", handle, found[0].Node, found[1].Node)
	case found[0].State != Unlisted && found[0].State != Released:
		return Snapshot{}, fmt.Errorf("%s belongs to VolumeSnapshotContent %s; see: kubectl get volumesnapshotcontent %[2]s", handle, found[0].Content)
	default:
		return found[0], nil
	}
}

// Advice says what is the matter with the snapshot, and what to do. It is empty where all is well.
func (s Snapshot) Advice() string {
	name := s.Namespace + "/" + s.Name
	giveUp := "delete its VolumeSnapshot, and VolumeSnapshotContent " + s.Content + " if that stays"
	switch s.State {
	case Unlisted:
		return fmt.Sprintf("%s has no VolumeSnapshotContent; to get it back, run: kubectl anynode adopt %s", name, s.Handle)
	case Released:
		return fmt.Sprintf("%s is retained, and has no VolumeSnapshot; to get it back, run: kubectl anynode adopt %s", name, s.Handle)
	case NodeGone:
		return fmt.Sprintf("%s was on node %s, which is gone; unless that comes back, %s", name, s.Node, giveUp)
	case Missing:
		return fmt.Sprintf("%s is not in %s on node %s; mount its disk there again, or else %s", name, s.BasePath, s.Node, giveUp)
	}
	return ""
}
