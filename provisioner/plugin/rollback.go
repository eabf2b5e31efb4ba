package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
)

// whileReplaced outlasts the moment in which a job has deleted a PV, and has yet to make it again.
var whileReplaced = wait.Backoff{Duration: 250 * time.Millisecond, Steps: 20}

func (s *session) rollbackCommand() *cobra.Command {
	var to string
	command := &cobra.Command{
		Use:   "rollback CLAIM --to SNAPSHOT",
		Short: "Give a claim the data of a snapshot",
		Long: `Restore a VolumeSnapshot beside a claim's data while the pods run, then stop them
and put it under the claim. The claim itself stays, and the data that it had is kept.`,
		Example:           "  kubectl anynode rollback data-db-0 --to before-upgrade -n shop",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.completeFrom(claimNames),
		RunE: func(command *cobra.Command, args []string) error {
			return s.rollback(command, withoutKind(args[0]), withoutKind(to))
		},
	}
	command.Flags().StringVar(&to, "to", "", "`NAME` of the VolumeSnapshot, in the claim's namespace.")
	completeFlag(command, "to", cobra.NoFileCompletions)
	s.addConsent(command)
	return command
}

// withoutKind reads a name as kubectl prints it, such as pvc/data.
func withoutKind(typed string) string { return typed[strings.LastIndex(typed, "/")+1:] }

func (s *session) rollback(command *cobra.Command, claimName, to string) error {
	if claimName == "" || to == "" {
		return errors.New("name the claim, and the snapshot with --to; list the snapshots with: kubectl get volumesnapshots")
	}
	if err := s.connect(); err != nil {
		return err
	}
	ctx, asked := command.Context(), fmt.Sprintf("rollback %s --to %s -n %s", claimName, to, s.namespace)
	if done, err := s.resumeExchange(ctx, asked); done != nil || err != nil {
		s.showExchanged(ctx, done)
		return err
	}
	found, stored, err := s.snapshots.FindReady(ctx, s.namespace, to)
	if err != nil {
		return fmt.Errorf("cannot roll back to snapshot %s: %w", to, err)
	}
	claim, err := s.claimToRollBack(ctx, claimName, to)
	if err != nil && s.missedEarlierRun(ctx, asked) {
		return s.rollback(command, claimName, to)
	} else if err != nil {
		return err
	}
	pods, err := exchange.Pods(ctx, s.client, state.UsersOf(claim))
	if err != nil {
		return err
	}
	s.Line(console.Plain, "Claim %s/%s gets the data of snapshot %s, taken at %s.", s.namespace, claimName, to, stored.TakenAt.UTC().Format(time.RFC3339))
	if of := snapshot.ClaimOf(found); of != "" && of != claimName {
		s.Line(console.Bad, "  That is a snapshot of another claim, %s.", of)
	}
	if stored.Method == task.CopiedInUse {
		s.Line(console.Bad, "  It was copied while in use, so a database may not start from it.")
	}
	s.Line(console.Plain, "  The data that it has now is kept, until you remove it.")
	s.showPodsDeleted(pods)
	if given, err := s.consent(command, "Roll back?"); !given {
		return err
	}
	request := exchange.NewRequest(s.namespace, exchange.WithSnapshot(asked, claim, found))
	if err := s.exchange(ctx, "Rolling back", request, pods); err != nil {
		return err
	}
	s.showExchanged(ctx, &request)
	return nil
}

func (s *session) claimToRollBack(ctx context.Context, name, snapshotName string) (*v1.PersistentVolumeClaim, error) {
	claim, err := s.client.CoreV1().PersistentVolumeClaims(s.namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("there is no claim %s in namespace %s; create it with snapshot %s as its dataSource", name, s.namespace, snapshotName)
	case err != nil:
		return nil, err
	case claim.Status.Phase == v1.ClaimPending:
		return nil, fmt.Errorf("claim %s is Pending, so it has no data to replace; create it again with snapshot %s as its dataSource", name, snapshotName)
	}
	var pv *v1.PersistentVolume
	err = retry.OnError(whileReplaced, apierrors.IsNotFound, func() (err error) {
		pv, err = s.client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the PV of claim %s cannot be read (%w); if it is lost, create the claim again with snapshot %s as its dataSource",
			name, err, snapshotName)
	}
	return claim, exchange.CheckClaim(claim, pv, "")
}
