package library

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/lru"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	// libraryWarnings is how many failures of one object are sure to become events. The library's recorder
	// passes 25 warnings and then one in five minutes, and the library may use a few of the 25 itself.
	libraryWarnings = 25 - 3
	// objectsRemembered is the size of the library recorder's own cache of objects.
	objectsRemembered = 4096
)

// failures counts the failures of each object, to know when the library's rate limit hides its events.
type failures struct {
	// byUID holds a failureRun for each object.
	byUID *lru.Cache
}

type failureRun struct {
	count     int
	lastCause string
}

type apiObject interface {
	runtime.Object
	metav1.Object
}

func newFailures() failures { return failures{byUID: lru.New(objectsRemembered)} }

// report returns the error for the library to retry and to make a warning of. It records an event itself if the cause
// is only a wait, or if it has changed and the library would no longer say so.
// It relies on the library never working on one object twice at once.
func (f failures) report(events record.EventRecorder, object apiObject, reason string, cause error) error {
	remembered, _ := f.byUID.Get(object.GetUID())
	run, _ := remembered.(failureRun)
	err := errcode.Labelled(cause)
	if wait := awaited(cause); wait != "" {
		events.Event(object, v1.EventTypeNormal, names.ReasonWaitingForHelper, wait)
		err = errOnlyWaiting
	} else if run.count >= libraryWarnings && run.lastCause != err.Error() {
		events.Event(object, v1.EventTypeWarning, reason, err.Error())
	}
	f.byUID.Add(object.GetUID(), failureRun{count: run.count + 1, lastCause: err.Error()})
	return err
}
