package library

import (
	"errors"
	"strings"

	v1 "k8s.io/api/core/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/clone"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// The library retries only after an error, and makes a warning of each. Work that is
// merely slow therefore gives it errOnlyWaiting, and the library's client drops that warning.

var errOnlyWaiting = errors.New("the work goes on, and nothing has failed")

// awaited returns the text of an event if err is only a wait, and otherwise "".
func awaited(err error) string {
	if pending, isPending := errors.AsType[*dispatch.PendingError](err); isPending && pending.Healthy {
		return pending.Awaited()
	}
	if errors.Is(err, clone.ErrQueued) {
		return "Waiting for the copies of other claims to end"
	}
	return ""
}

func (c savingCore) Events(namespace string) corev1.EventInterface {
	return quietEvents{c.CoreV1Interface.Events(namespace)}
}

// quietEvents has the two methods by which a recorder writes a new event and a repeated one.
type quietEvents struct{ corev1.EventInterface }

func (e quietEvents) CreateWithEventNamespace(event *v1.Event) (*v1.Event, error) {
	if isOfWaiting(event) {
		return event, nil
	}
	return e.EventInterface.CreateWithEventNamespace(event) //nolint:staticcheck // This is the method that the recorder calls.
}

func (e quietEvents) PatchWithEventNamespace(event *v1.Event, data []byte) (*v1.Event, error) {
	if isOfWaiting(event) {
		return event, nil
	}
	return e.EventInterface.PatchWithEventNamespace(event, data) //nolint:staticcheck // This is the method that the recorder calls.
}

func isOfWaiting(event *v1.Event) bool {
	return strings.HasSuffix(event.Message, errOnlyWaiting.Error())
}
