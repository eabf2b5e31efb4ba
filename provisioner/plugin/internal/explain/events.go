package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

const (
	// settlingTime is how long something may wait without a warning before it counts as stuck.
	settlingTime = time.Minute
	eventsShown  = 3
)

func indexEvents(lists ...[]v1.Event) map[types.UID][]*v1.Event {
	byObject := map[types.UID][]*v1.Event{}
	for _, list := range lists {
		for _, event := range pointers(list) {
			byObject[event.InvolvedObject.UID] = append(byObject[event.InvolvedObject.UID], event)
		}
	}
	for _, events := range byObject {
		slices.SortStableFunc(events, bySighting)
	}
	return byObject
}

func bySighting(a, b *v1.Event) int { return lastSeen(a).Compare(lastSeen(b)) }

func lastSeen(event *v1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
		return event.LastTimestamp.Time
	}
	return event.EventTime.Time
}

func (w *world) isSettled(since time.Time) bool { return w.Taken.Sub(since) >= settlingTime }

// isHelperStarting holds for the first minute of a wait for a helper pod against which nothing is known.
func (w *world) isHelperStarting(event *v1.Event) bool {
	return dispatch.TellsOfPlainStart(event.Message) && !w.isSettled(event.FirstTimestamp.Time)
}

// holdsUp says whether a job's last event, which may be nil, tells of a problem.
func (w *world) holdsUp(event *v1.Event) bool {
	return event != nil && event.Type == v1.EventTypeWarning && !w.isHelperStarting(event)
}

func (w *world) age(since time.Time) string {
	return duration.HumanDuration(max(w.Taken.Sub(since), 0))
}

func (w *world) hasEvent(object metav1.Object, reason string) bool {
	return w.lastOf(object, reason) != nil
}

// lastOf returns the object's last event with one of these reasons, or nil.
func (w *world) lastOf(object metav1.Object, reasons ...string) *v1.Event {
	for _, event := range slices.Backward(w.events[object.GetUID()]) {
		if slices.Contains(reasons, event.Reason) {
			return event
		}
	}
	return nil
}

// latest returns what the controller last said of the object for this reason, or "".
// During a takeover, the old controller gives the same reasons.
func (w *world) latest(object metav1.Object, reason string) string {
	for _, event := range slices.Backward(w.events[object.GetUID()]) {
		if event.Reason == reason && isFromController(event) {
			return event.Message
		}
	}
	return ""
}

func isFromController(event *v1.Event) bool {
	return strings.HasPrefix(event.Source.Component, names.Provisioner)
}

// eventSource is an object whose events are shown when no rule fits.
type eventSource struct {
	kubectl.Target
	metav1.Object
}

// noRuleFits shows the sources' events. The first source is the object that waits, and symptom is a
// clause that says for what. Objects share such a finding only if their last warnings are the same.
func (w *world) noRuleFits(symptom string, sources ...eventSource) Finding {
	f := problem(Unknown, "%s, and no known cause fits.", symptom)
	var warning *v1.Event
	for _, source := range sources {
		events := w.events[source.GetUID()]
		for _, event := range events[max(0, len(events)-eventsShown):] {
			f = f.detail("%s: %s: %s", source.Target, event.Reason, strings.TrimSpace(event.Message))
			if event.Type == v1.EventTypeWarning {
				warning = event
			}
		}
	}
	if warning != nil {
		f.Summary, f.apart = fmt.Sprintf("%s after a %s warning, and no known cause fits.", symptom, warning.Reason), warning.Message
	} else if !w.isSettled(sources[0].GetCreationTimestamp().Time) {
		return normal(InProgress, "It was created less than a minute ago, and no warning was seen.")
	}
	if len(f.Details) == 0 {
		f = f.detail("%s: no events were seen.", sources[0].Target)
	}
	return f
}
