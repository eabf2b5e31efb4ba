package harness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// AwaitClaimEvent waits for an event on a claim that has all the texts, and returns its message.
func (s *Scenario) AwaitClaimEvent(claim string, texts ...string) string {
	s.T.Helper()
	return s.awaitEvent(s.Namespace, "PersistentVolumeClaim", claim, texts)
}

// AwaitPVEvent waits for an event on a PV that has all the texts, and returns its message.
func (s *Scenario) AwaitPVEvent(pv string, texts ...string) string {
	s.T.Helper()
	return s.awaitEvent(metav1.NamespaceDefault, "PersistentVolume", pv, texts)
}

// AwaitPodEvent waits for an event on a pod that has all the texts, and returns its message.
func (s *Scenario) AwaitPodEvent(pod string, texts ...string) string {
	s.T.Helper()
	return s.awaitEvent(s.Namespace, "Pod", pod, texts)
}

// AwaitNodeEvent waits for an event on a node that has all the texts, and returns its message.
func (s *Scenario) AwaitNodeEvent(node string, texts ...string) string {
	s.T.Helper()
	return s.awaitEvent(metav1.NamespaceDefault, "Node", node, texts)
}

func (s *Scenario) awaitEvent(namespace, kind, name string, texts []string) string {
	s.T.Helper()
	about := metav1.ListOptions{FieldSelector: fields.Set{"involvedObject.kind": kind, "involvedObject.name": name}.String()}
	began := time.Now()
	var found string
	s.Await(fmt.Sprintf("an event on %s %s with %q", kind, name, texts), func() error {
		events, err := s.Client.CoreV1().Events(namespace).List(s.Ctx, about)
		if err != nil {
			return err
		}
		var seen []string
		for _, event := range events.Items {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(event.Message, text) }) {
				found = event.Message
				return nil
			}
			seen = append(seen, event.Message)
		}
		return fmt.Errorf("the events %q", seen)
	})
	s.T.Logf("event after %.1f s: %s", time.Since(began).Seconds(), found)
	return found
}
