package snapshotter

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/instant"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

// fail ends a snapshot whose deadline has passed, so that it is never of a later time than its owner could expect.
func (s *Snapshotter) fail(ctx context.Context, content *snapshot.Content, stored snapshot.Stored, order instant.Order, lastCause string) error {
	s.Taker.Forget(stored.Name)
	cause := order.Overdue(lastCause)
	stored.Failure = errcode.Labelled(fmt.Errorf("the snapshot has failed for good, so delete it and ask for another: %w", cause)).Error()
	if err := s.storeOutcome(ctx, content, stored); err != nil {
		return err
	}
	s.Events.Event(&order.For, v1.EventTypeWarning, names.ReasonSnapshotFailed, stored.Failure)
	return nil
}

// cleanUpFailed shows the failure, and then frees what the snapshot holds. Its record stays, to tell of the failure.
func (s *Snapshotter) cleanUpFailed(ctx context.Context, content *snapshot.Content, stored snapshot.Stored) error {
	if snapshot.StatusOf(content).Error == nil {
		failure := &snapshot.Failure{Time: new(metav1.Now()), Message: &stored.Failure}
		return s.API.SetStatus(ctx, content, snapshot.ContentStatus{ReadyToUse: new(false), Error: failure})
	}
	if stored.Freed {
		return nil
	}
	if err := s.releaseClaim(ctx, content, stored.Claim); err != nil {
		return err
	}
	if err := s.discard(ctx, content, stored, stored.Place); err != nil && !isGone(err) {
		return fmt.Errorf("cannot remove the unfinished copy from node %s: %w", stored.Node, err)
	}
	stored.Freed = true
	return s.storeOutcome(ctx, content, stored)
}
