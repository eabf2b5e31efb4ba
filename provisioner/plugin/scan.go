package plugin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

const (
	// lookTimeout is what a helper gets, beyond its time to start, to look at its disks.
	lookTimeout = time.Minute
	// walkTimeout is what it gets to measure or remove whole volumes.
	walkTimeout = 30 * time.Minute
	// lag is how long a node may keep the others' results waiting.
	lag = 10 * time.Second
)

var errNotAwaited = errors.New("it had not answered when the volume was found on another node")

// runner starts helpers, and waits for each until --timeout or, without that, for its start and the time for its work.
func (s *session) runner(ctx context.Context, found *survey.Survey, work time.Duration) (_ survey.Runner, err error) {
	if s.timeout < 0 {
		return nil, errors.New("--timeout must be positive, such as 5m")
	}
	if s.dispatcher == nil {
		if s.dispatcher, err = found.Install.Dispatcher(ctx, s.client, s.namespace); err != nil {
			return nil, err
		}
	}
	return survey.Limited{Runner: s.dispatcher, Timeout: cmp.Or(s.timeout, found.Install.Helper.StartTimeout+work)}, nil
}

// removeHelpers does not let them finish: nobody waits for one that is still at work.
func (s *session) removeHelpers() {
	if s.dispatcher != nil {
		ended, end := context.WithCancel(context.Background())
		end()
		s.dispatcher.Close(ended)
	}
}

// scanNamed scans the nodes with these names, or all.
func (s *session) scanNamed(ctx context.Context, found *survey.Survey, names []string, what task.Scan) ([]survey.Scan, error) {
	nodes, err := found.Select(names)
	if err != nil {
		return nil, err
	}
	return s.scan(ctx, found, nodes, what)
}

// scan waits for all the nodes.
func (s *session) scan(ctx context.Context, found *survey.Survey, nodes []*v1.Node, what task.Scan) ([]survey.Scan, error) {
	running, err := s.startScans(ctx, found, nodes, what)
	if err != nil {
		return nil, err
	}
	return running.rest(), ctx.Err()
}

// showScans calls show for the nodes with these names, or all that may get volumes. As text, the nodes that lag behind get a second call.
func (s *session) showScans(ctx context.Context, found *survey.Survey, names []string, what task.Scan, show func([]survey.Scan) error) error {
	nodes, err := found.Select(names)
	if err != nil {
		return err
	}
	if len(names) == 0 && found.Install.Deployment != nil {
		found.SkipIdleControlPlane()
	}
	running, err := s.startScans(ctx, found, nodes, what)
	if err != nil {
		return err
	}
	var prompt []survey.Scan
	if s.Format != console.JSON && s.Format != console.YAML {
		prompt = running.until(func(scan survey.Scan) bool { return len(scan.Disks) > 0 }, lag)
	}
	if len(prompt) > 0 && ctx.Err() == nil {
		if err = show(prompt); len(running.pending) == 0 {
			return err
		}
		s.Note("\nStill waiting for %s.", strings.Join(running.pending, ", "))
	}
	late := running.rest()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return cmp.Or(show(late), err)
}

// scans are scans under way.
type scans struct {
	console *console.Console
	ended   chan survey.Scan
	// pending names the nodes whose scans have not been collected.
	pending []string
	// abandon ends the pending scans with this error.
	abandon context.CancelCauseFunc
}

func (s *session) startScans(ctx context.Context, found *survey.Survey, nodes []*v1.Node, what task.Scan) (*scans, error) {
	work := lookTimeout
	if what.Usage {
		work = walkTimeout
	}
	runner, err := s.runner(ctx, found, work)
	if err != nil {
		return nil, err
	}
	running := &scans{console: &s.Console, ended: make(chan survey.Scan, len(nodes))}
	for _, node := range nodes {
		running.pending = append(running.pending, node.Name)
	}
	ctx, running.abandon = context.WithCancelCause(ctx)
	go func() {
		defer running.abandon(nil)
		found.Scan(ctx, runner, nodes, what, func(scan survey.Scan) { running.ended <- scan })
	}()
	return running, nil
}

// until collects scans, sorted by node. Once one of them is enough, the others get only the grace period.
func (r *scans) until(isEnough func(survey.Scan) bool, grace time.Duration) []survey.Scan {
	step, end := r.console.Progress("Scanning nodes", len(r.pending))
	defer end()
	var collected []survey.Scan
	var deadline <-chan time.Time
	for overdue := false; len(r.pending) > 0 && !overdue; {
		select {
		case scan := <-r.ended:
			step()
			collected = append(collected, scan)
			r.pending = slices.DeleteFunc(r.pending, func(node string) bool { return node == scan.Node.Name })
			if deadline == nil && isEnough(scan) {
				deadline = time.After(grace)
			}
		case <-deadline:
			overdue = true
		}
	}
	slices.SortFunc(collected, func(a, b survey.Scan) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	return collected
}

// rest collects all the pending scans.
func (r *scans) rest() []survey.Scan {
	return r.until(func(survey.Scan) bool { return false }, 0)
}
