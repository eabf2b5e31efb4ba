package snapshotter

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/instant"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

const (
	// rejoinInterval is how soon a helper that is still at work is asked again.
	rejoinInterval = time.Second
	// showInterval is the least time between two causes with the same code.
	showInterval = 20 * time.Second
)

// settle tells of a step that did not succeed, and decides when it is tried again.
func (s *Snapshotter) settle(ctx context.Context, content *snapshot.Content, cause error) error {
	if cause == nil || ctx.Err() != nil || apierrors.IsConflict(cause) {
		return cause
	}
	if notYet, ok := errors.AsType[*instant.NotYetError](cause); ok {
		s.contentLoop.AddAfter(content.Name, notYet.After)
		if notYet.Cause == nil {
			return nil
		}
		return s.showWaiting(ctx, content, cause)
	}
	pending, isPending := errors.AsType[*dispatch.PendingError](cause)
	if !isPending {
		return errors.Join(cause, s.showWaiting(ctx, content, cause))
	}
	s.contentLoop.AddAfter(content.Name, rejoinInterval)
	if pending.Running || pending.Healthy {
		return nil
	}
	return s.showWaiting(ctx, content, cause)
}

// showWaiting puts the cause in an event, and in an annotation that outlasts it. It never goes into
// status.error, which operators such as CloudNativePG take as final. Each write brings the content to its
// loop again, so a cause that keeps changing, as one with a helper's name does, is not written at every try.
func (s *Snapshotter) showWaiting(ctx context.Context, content *snapshot.Content, cause error) error {
	message, shown := labelled(cause), snapshot.WaitingFor(content)
	_, isRecent := s.recentlyShown.Get(content.Name)
	if message == shown || (isRecent && haveSameCodes(message, shown)) {
		return nil
	}
	if err := s.API.PatchContent(ctx, content, snapshot.Patch{Annotations: map[string]*string{names.WaitingFor: &message}}); err != nil {
		return err
	}
	s.recentlyShown.Set(content.Name, true, showInterval)
	s.warn(&content.Spec.VolumeSnapshotRef, cause)
	return nil
}

func labelled(cause error) string {
	return errcode.Labelled(errcode.InvalidSnapshot.Wrap(cause)).Error()
}

func haveSameCodes(a, b string) bool {
	first, _ := errcode.Read(a)
	second, _ := errcode.Read(b)
	return slices.Equal(first, second)
}
