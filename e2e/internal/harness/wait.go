package harness

import (
	"errors"
	"flag"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const pollInterval = 250 * time.Millisecond

// Deadlines only bound a failure, so they leave room for a starved machine.
var patience = flag.Duration("patience", 3*time.Minute, "how long a scenario waits for each thing")

// Await polls until check returns nil. The error says what check saw instead,
// and the last one is reported when the deadline passes.
func (s *Scenario) Await(what string, check func() error) {
	s.T.Helper()
	s.AwaitWithin(*patience, what, check)
}

// AwaitWithin is Await for something that is known to take longer.
func (s *Scenario) AwaitWithin(limit time.Duration, what string, check func() error) {
	s.T.Helper()
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			// First, so that the cause is the last thing in a log that is cut to its end.
			s.evidence.Do(s.saveEvidence)
			s.T.Fatalf("waited %v for %s; last saw: %v", limit, what, err)
		}
		time.Sleep(pollInterval)
	}
}

// Holds fails unless check keeps returning nil for the whole period.
func (s *Scenario) Holds(period time.Duration, what string, check func() error) {
	s.T.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(pollInterval) {
		if err := check(); err != nil {
			s.T.Fatalf("expected %s; saw: %v", what, err)
		}
	}
}

// Gone turns the result of a Get into a check that the object no longer exists.
func Gone[T any](_ T, err error) error {
	if err == nil {
		return errors.New("it still exists")
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
