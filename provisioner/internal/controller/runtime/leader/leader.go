// Package leader lets one replica work at a time.
package leader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
	// termLength is how long one renewal lets the leader work.
	termLength = retryPeriod + renewDeadline
)

// ErrLost says that another replica may have taken over.
var ErrLost = errors.New("lost the leader's lease")

// Run waits for the lease and calls work, whose context ends if the lease is lost. Its Err goes by the clock.
// When ctx ends, work is expected to notice by itself and wind down; the lease is
// held until it returns, and then released so that a successor need not wait.
func Run(ctx context.Context, client kubernetes.Interface, namespace string, access *Access, work func(leading context.Context) error) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("name this replica: %w", err)
	}
	term, endTerm := context.WithCancel(context.WithoutCancel(ctx))
	defer endTerm()
	elected := make(chan context.Context, 1)
	lock := &termLock{term: term, end: endTerm, Interface: observedLock{access: access, LeaseLock: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: names.Provisioner},
		Client:     client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}}}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:            lock,
		LeaseDuration:   leaseDuration,
		RenewDeadline:   renewDeadline,
		RetryPeriod:     retryPeriod,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { elected <- leading },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("set up the leader election: %w", err)
	}

	election, resign := context.WithCancel(term)
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(election)
	}()
	defer func() {
		resign()
		<-resigned
	}()

	select {
	case <-ctx.Done():
		return nil
	case leading := <-elected:
		err := work(termContext{leading, lock})
		if leading.Err() != nil {
			return ErrLost
		}
		return err
	}
}
