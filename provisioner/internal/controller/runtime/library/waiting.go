package library

import (
	"errors"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/clone"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// The library retries only after an error, and makes a warning of each. Work that is
// merely slow therefore gives it errOnlyWaiting, and the library's client drops that warning.

var errOnlyWaiting = errors.New("the work goes on, and nothing has failed")

func isOnlyWaiting(err error) bool {
	pending, isPending := errors.AsType[*dispatch.PendingError](err)
	return (isPending && pending.Healthy) || errors.Is(err, clone.ErrQueued)
}

func whatIsAwaited(err error) string {
	switch pending, isPending := errors.AsType[*dispatch.PendingError](err); {
	case !isPending:
		return "Waiting for the copies of other claims to end"
	case pending.Pod == "":
		return "Waiting for the API server to accept a helper pod"
	case pending.Running:
		return fmt.Sprintf("Waiting for helper pod %s/%s, which is at work", pending.Namespace, pending.Pod)
	default:
		return fmt.Sprintf("Waiting for helper pod %s/%s to start", pending.Namespace, pending.Pod)
	}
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
	return e.EventInterface.CreateWithEventNamespace(event)
}

func (e quietEvents) PatchWithEventNamespace(event *v1.Event, data []byte) (*v1.Event, error) {
	if isOfWaiting(event) {
		return event, nil
	}
	return e.EventInterface.PatchWithEventNamespace(event, data)
}

func isOfWaiting(event *v1.Event) bool {
	return strings.HasSuffix(event.Message, errOnlyWaiting.Error())
}
