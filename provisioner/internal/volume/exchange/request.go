// Package exchange is how the plugin has the controller put other data under claims that exist: a kept volume's for
// undelete, or a snapshot's for rollback. The request is an annotation of a PV, so only who may edit PVs can make one.
package exchange

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Request is on the PV of its first claim, from when it is made until the plugin has shown its outcome.
type Request struct {
	// ID is that of the job too.
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	// Pairs are exchanged together, so that a pod with several claims stops once, and never starts with a mix.
	Pairs []Pair `json:"pairs"`
	// Withdrawn has the job undone, unless it has committed.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Outcome is set by the controller, once it has released the PVs.
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Pair is a claim and the data that it is to get.
type Pair struct {
	// Command is what the person asked for. By it, the same command finds the request again after an interruption.
	Command  string    `json:"command"`
	Claim    string    `json:"claim"`
	ClaimUID types.UID `json:"claimUID"`
	// Volume is the claim's PV, before and after.
	Volume string `json:"volume"`
	// Spare is the PV that ends with the claim's present data. For an undelete it has the wanted data now, and for a rollback it is new.
	Spare string `json:"spare"`
	// Snapshot is empty for an undelete.
	Snapshot string `json:"snapshot,omitempty"`
	// SourceUID is that of the snapshot, or else of the spare PV, as the person was shown it.
	SourceUID types.UID `json:"sourceUID"`
}

// Outcome is how a request ended.
type Outcome struct {
	At time.Time `json:"at"`
	// Undone says why the claims are as they were. It is empty if they have their new data.
	Undone string `json:"undone,omitempty"`
}

// IsRollback is false for an undelete.
func (r Request) IsRollback() bool {
	return slices.ContainsFunc(r.Pairs, func(pair Pair) bool { return pair.Snapshot != "" })
}

// NewRequest returns a request for claims of one namespace.
func NewRequest(namespace string, pairs ...Pair) Request {
	return Request{ID: rand.String(10), Namespace: namespace, Pairs: pairs}
}

// WithVolume returns the pair that gives a claim the data of a kept PV.
func WithVolume(command string, claim *v1.PersistentVolumeClaim, spare *v1.PersistentVolume) Pair {
	return Pair{Command: command, Claim: claim.Name, ClaimUID: claim.UID, Volume: claim.Spec.VolumeName, Spare: spare.Name, SourceUID: spare.UID}
}

// WithSnapshot returns the pair that gives a claim the data of a snapshot.
func WithSnapshot(command string, claim *v1.PersistentVolumeClaim, snapshot metav1.Object) Pair {
	return Pair{
		Command: command, Claim: claim.Name, ClaimUID: claim.UID, Volume: claim.Spec.VolumeName,
		Spare: volume.NamePrefix + string(uuid.NewUUID()), Snapshot: snapshot.GetName(), SourceUID: snapshot.GetUID(),
	}
}

// RequestOf returns nil if the PV has none.
func RequestOf(pv *v1.PersistentVolume) (*Request, error) {
	text, found := pv.Annotations[names.Exchange]
	if !found {
		return nil, nil
	}
	var r Request
	err := json.Unmarshal([]byte(text), &r)
	if err == nil {
		err = r.check(pv)
	}
	if err != nil {
		return nil, fmt.Errorf("the annotation %s of PV %s cannot be read (%w); remove it", names.Exchange, pv.Name, err)
	}
	return &r, nil
}

func (r Request) check(pv *v1.PersistentVolume) error {
	if len(r.Pairs) == 0 || r.Holder() != pv.Name {
		return errors.New("it is not about this PV")
	}
	seen := map[string]bool{}
	for _, pair := range r.Pairs {
		for _, name := range []string{pair.Volume, pair.Spare} {
			if name == "" || seen[name] {
				return errors.New("each claim needs two PVs of its own")
			}
			seen[name] = true
		}
	}
	return task.Attempt{Job: r.ID, Number: 1}.Check()
}

// Holder names the PV that has the request.
func (r Request) Holder() string { return r.Pairs[0].Volume }

// Claims returns the names of the claims.
func (r Request) Claims() []string {
	claims := make([]string, len(r.Pairs))
	for i, pair := range r.Pairs {
		claims[i] = pair.Claim
	}
	return claims
}

func (r Request) writeTo(pv *v1.PersistentVolume) {
	data, _ := json.Marshal(r) // Strings and a recent time always encode.
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.Exchange, string(data))
}

// Amend changes the PV's request, if that has this id.
func Amend(pv *v1.PersistentVolume, id string, change func(*Request)) {
	if r, _ := RequestOf(pv); r != nil && r.ID == id {
		change(r)
		r.writeTo(pv)
	}
}
