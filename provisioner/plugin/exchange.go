package plugin

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
)

func (s *session) exchanges() exchange.Client {
	return exchange.Client{Kubernetes: s.client, Note: func(text string) { s.Note("%s", text) }}
}

// resumeExchange returns the request of an interrupted run of this command, if the controller has carried it out.
func (s *session) resumeExchange(ctx context.Context, asked string) (*exchange.Request, error) {
	if s.dryRun {
		// Resume withdraws a request that has not ended, and only reads any other.
		switch earlier, err := s.exchanges().Earlier(ctx, asked); {
		case err != nil || len(earlier) == 0:
			return nil, err
		case slices.ContainsFunc(earlier, isUnfinished):
			return nil, errors.New("an earlier run of this command has not ended; without --dry-run, this one waits for it")
		}
	}
	done, err := s.exchanges().Resume(ctx, asked)
	if done != nil {
		s.Line(console.Plain, "An earlier run of this command was interrupted, and has been carried out all the same.")
	}
	return done, err
}

func isUnfinished(request exchange.Request) bool { return request.Outcome == nil }

// missedEarlierRun says whether a refusal may be due to an earlier run of one of these commands.
// A job deletes its PVs and makes them again, and in between resumeExchange cannot see its request.
func (s *session) missedEarlierRun(ctx context.Context, commands ...string) bool {
	earlier, _ := s.exchanges().Earlier(ctx, commands...) // Without an answer, the refusal stands.
	return slices.ContainsFunc(earlier, isUnfinished)
}

func (s *session) exchange(ctx context.Context, what string, request exchange.Request, pods []v1.Pod) error {
	_, end := s.Progress(what, 1)
	err := s.exchanges().Run(ctx, request, pods)
	end()
	if err != nil && ctx.Err() != nil {
		s.Note("The controller undoes this, unless it is nearly done. To see which, or to go on, run the same command again.")
	}
	return err
}

// showExchanged also takes the request off its PV, so that the next run of the command is a new one. Done may be nil.
func (s *session) showExchanged(ctx context.Context, done *exchange.Request) {
	if done == nil {
		return
	}
	for _, pair := range done.Pairs {
		s.Line(console.Plain, "Claim %s has the data. What it had before is now PV %s.\n"+
			"  To undo this, run: kubectl anynode undelete %[2]s\n  To free its space, run: kubectl anynode purge %[2]s", pair.Claim, pair.Spare)
	}
	if !s.dryRun {
		s.exchanges().Forget(ctx, *done)
	}
}

func (s *session) showPodsDeleted(pods []v1.Pod) {
	for _, pod := range pods {
		s.Line(console.Plain, "  Pod %s is deleted%s.", pod.Name, when(metav1.GetControllerOf(&pod) == nil, ", and nothing makes it again"))
	}
}
