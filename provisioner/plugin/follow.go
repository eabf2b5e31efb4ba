package plugin

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

const (
	followEvery = 500 * time.Millisecond
	// restPerJob spares the API server, since each look lists all journals.
	restPerJob = 10 * time.Millisecond
	// unheard is how long a request may go without a journal before the controller is suspected.
	unheard = 15 * time.Second
)

// poll shows the jobs that look returns until it says that it is done: each change on a line, and a copy's progress below.
// An API server that is away for a while does not end it.
func (s *session) poll(ctx context.Context, look func() (rows []moving.Row, done bool, err error)) error {
	shown := map[string]string{}
	show := func(subject, text string) {
		if shown[subject] != text {
			shown[subject] = text
			s.Note("%s", text)
		}
	}
	defer s.Redraw("")
	for lastSeen := time.Now(); ; {
		rows, done, err := look()
		switch s.Redraw(""); {
		case ctx.Err() != nil:
			s.Note("The controller goes on without this command. See: kubectl anynode moves -A")
			return ctx.Err()
		case done:
			return nil
		case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			return err
		case err != nil:
			show("", "Cannot see how it goes, and will look again: "+err.Error())
		case len(rows) > 0:
			lastSeen = time.Now()
		case time.Since(lastSeen) > unheard:
			show("", "The controller has not started on it. If this lasts, see: kubectl anynode explain -A")
		}
		bar := ""
		for _, row := range moving.Gather(rows) {
			show(row.ID, row.Subject()+": "+row.Doing())
			bar = cmp.Or(bar, console.Copying(row.Progress))
		}
		s.Redraw(bar)
		select {
		case <-time.After(followEvery + time.Duration(len(rows))*restPerJob):
		case <-ctx.Done():
		}
	}
}

// followUntilEnded ends in errProblem unless each order ends as wanted.
func (s *session) followUntilEnded(ctx context.Context, watch *moving.Watch, wantMoved bool) error {
	var result error
	err := s.poll(ctx, func() (rows []moving.Row, done bool, err error) {
		active, ended, err := watch.Look(ctx)
		for _, ending := range ended {
			style := console.Good
			if wantMoved != (ending.Moved != nil) {
				style, result = console.Bad, errProblem
			}
			if s.Redraw(""); ending.Moved != nil {
				s.Line(style, "Claim %s is now in %s on node %s.", ending.Claim, volume.PathOf(ending.Moved), ending.Moved.Annotations[names.Node])
			} else {
				s.Line(style, "Claim %s was not moved: %s.", ending.Claim, ending.Reason)
			}
			if ending.Trouble != "" {
				s.Line(console.Bad, "But %s. To return to the old copy, use: kubectl anynode move %s -n %s --back", ending.Trouble, ending.Claim.Name, ending.Claim.Namespace)
				result = errProblem
			}
		}
		for _, e := range active {
			if row := moving.MoveRow(e); wantMoved || !row.IsBeforeCommit() {
				rows = append(rows, row)
			}
		}
		return rows, len(watch.Open) == 0, err
	})
	return cmp.Or(err, result)
}

func (s *session) follow(ctx context.Context, watch *moving.Watch) error {
	return s.followUntilEnded(ctx, watch, true)
}

func (s *session) followCancelled(ctx context.Context, watch *moving.Watch) error {
	return s.followUntilEnded(ctx, watch, false)
}
