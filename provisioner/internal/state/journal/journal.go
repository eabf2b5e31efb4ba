// Package journal stores the state of long jobs, such as moves, so that a new leader can
// take them up and the plugin can show them. Each job is a ConfigMap in anynode's namespace.
//
// Nothing watches the journals. The controller lists them once, when it starts, and learns of one that the
// plugin has made from a claim or a PV. It is their only writer from then on.
// A job is cancelled by taking back whatever asked for it.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	format    = "1"
	formatKey = "format"
	entryKey  = "entry.json"
)

// Phase is how far a job has come. Each kind of job has its own phases.
type Phase string

// Status is what every job shows.
type Status struct {
	Phase Phase `json:"phase"`
	// Since is when the phase began.
	Since    time.Time `json:"since"`
	Progress Progress  `json:"progress,omitzero"`
	// Cause says why the job waits. It is empty while the job works.
	Cause string `json:"cause,omitempty"`
}

// Enter begins a phase.
func (s *Status) Enter(phase Phase) {
	*s = Status{Phase: phase, Since: time.Now()}
}

// Entry is one job. T is what its kind must remember, as a struct that encodes as JSON.
type Entry[T any] struct {
	// ID is unique within the kind, and fit for an object's name.
	ID string `json:"-"`
	Status
	Job T `json:"job"`

	// version is that of the ConfigMap that the entry was read from or last saved to.
	version string
}

// DeepCopy returns an entry that can be changed, and saved in the place of this one.
func (e *Entry[T]) DeepCopy() (Entry[T], error) {
	clone := Entry[T]{ID: e.ID, version: e.version}
	data, err := json.Marshal(e)
	if err == nil {
		err = json.Unmarshal(data, &clone)
	}
	return clone, err
}

// Journal holds the jobs of one kind.
type Journal[T any] struct {
	kind       string
	configMaps corev1.ConfigMapInterface
}

// Open returns the journal of a kind, such as "move". It asks nothing of the API server.
func Open[T any](client kubernetes.Interface, namespace, kind string) Journal[T] {
	return Journal[T]{kind: kind, configMaps: client.CoreV1().ConfigMaps(namespace)}
}

// Kind is what Open was given.
func (j Journal[T]) Kind() string { return j.kind }

// Name is the name of a job's ConfigMap.
func (j Journal[T]) Name(id string) string { return "anynode-" + j.kind + "-" + id }

// ErrUnreadable marks a journal that is damaged or of a later release.
var ErrUnreadable = errors.New("this release cannot read it; upgrade anynode, or restore the ConfigMap")

// List returns the jobs, oldest phase first. If the error wraps ErrUnreadable, the readable ones come with it.
func (j Journal[T]) List(ctx context.Context) ([]Entry[T], error) {
	list, err := j.configMaps.List(ctx, metav1.ListOptions{LabelSelector: labels.Set{names.JournalLabel: j.kind}.String()})
	if err != nil {
		return nil, fmt.Errorf("list the journals of kind %s: %w", j.kind, err)
	}
	var entries []Entry[T]
	var problems []error
	for _, stored := range list.Items {
		if entry, err := j.decode(&stored); err != nil {
			problems = append(problems, err)
		} else {
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry[T]) int { return a.Since.Compare(b.Since) })
	return entries, errors.Join(problems...)
}

// Get reads one job. apierrors.IsNotFound holds for the error if there is none.
func (j Journal[T]) Get(ctx context.Context, id string) (Entry[T], error) {
	stored, err := j.configMaps.Get(ctx, j.Name(id), metav1.GetOptions{})
	if err != nil {
		return Entry[T]{}, fmt.Errorf("read the journal %s: %w", j.Name(id), err)
	}
	return j.decode(stored)
}

// Has says whether the job has a journal, be it readable or not.
func (j Journal[T]) Has(ctx context.Context, id string) (bool, error) {
	_, err := j.Get(ctx, id)
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case errors.Is(err, ErrUnreadable):
		return true, nil
	}
	return err == nil, err
}

// Save creates the entry, or replaces the version that it was read from, and returns it as stored.
// A former leader therefore cannot overwrite its successor's decisions.
// After an error the write may still have taken effect: Get the entry before acting on it.
func (j Journal[T]) Save(ctx context.Context, entry Entry[T]) (Entry[T], error) {
	data, err := json.Marshal(entry)
	if err != nil {
		return Entry[T]{}, fmt.Errorf("encode the journal %s: %w", j.Name(entry.ID), err)
	}
	stored := &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: j.Name(entry.ID), ResourceVersion: entry.version, Labels: map[string]string{names.JournalLabel: j.kind}},
		Data:       map[string]string{formatKey: format, entryKey: string(data)},
	}
	if entry.version == "" {
		stored, err = j.configMaps.Create(ctx, stored, metav1.CreateOptions{})
	} else {
		stored, err = j.configMaps.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return Entry[T]{}, fmt.Errorf("write the journal %s: %w", j.Name(entry.ID), err)
	}
	return j.decode(stored)
}

// Delete removes a job that has ended. One that is gone already is no error.
func (j Journal[T]) Delete(ctx context.Context, id string) error {
	if err := j.configMaps.Delete(ctx, j.Name(id), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove the journal %s: %w", j.Name(id), err)
	}
	return nil
}

func (j Journal[T]) decode(stored *v1.ConfigMap) (Entry[T], error) {
	entry := Entry[T]{ID: strings.TrimPrefix(stored.Name, j.Name("")), version: stored.ResourceVersion}
	if found := stored.Data[formatKey]; found != format {
		return Entry[T]{}, fmt.Errorf("the journal %s has format %q, and %w", stored.Name, found, ErrUnreadable)
	}
	if err := json.Unmarshal([]byte(stored.Data[entryKey]), &entry); err != nil {
		return Entry[T]{}, fmt.Errorf("the journal %s is damaged (%w), and %w", stored.Name, err, ErrUnreadable)
	}
	return entry, nil
}
