package leader_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	typedv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/leader"
)

// stalling is a client whose lease updates hang until thaw, whatever their
// deadline. To the election, that is what a frozen process looks like.
type stalling struct {
	kubernetes.Interface
	thaw time.Time
}

type stallingGroup struct {
	typedv1.CoordinationV1Interface
	thaw time.Time
}

type stallingLeases struct {
	typedv1.LeaseInterface
	thaw time.Time
}

func (c stalling) CoordinationV1() typedv1.CoordinationV1Interface {
	return stallingGroup{c.Interface.CoordinationV1(), c.thaw}
}

func (g stallingGroup) Leases(namespace string) typedv1.LeaseInterface {
	return stallingLeases{g.CoordinationV1Interface.Leases(namespace), g.thaw}
}

func (l stallingLeases) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	if wait := time.Until(l.thaw); wait > 0 {
		time.Sleep(wait)
		return nil, context.DeadlineExceeded
	}
	return l.LeaseInterface.Update(ctx, lease, options)
}

// Get fails past its deadline, as a real client's does and the fake's does not.
func (l stallingLeases) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return l.LeaseInterface.Get(ctx, name, options)
}

func TestAStalledLeaderNeitherWorksBesideItsSuccessorNorTakesItsLeaseAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		stopped, exited := make(chan struct{}), make(chan error)
		go func() {
			exited <- leader.Run(t.Context(), stalling{client, time.Now().Add(time.Minute)}, "ns", new(leader.Access), func(leading context.Context) error {
				<-leading.Done()
				close(stopped)
				return nil
			})
		}()
		synctest.Wait()

		err := leader.Run(t.Context(), client, "ns", new(leader.Access), func(context.Context) error {
			select {
			case <-stopped:
			default:
				t.Error("two replicas work at once")
			}
			if err := <-exited; !errors.Is(err, leader.ErrLost) {
				t.Errorf("the stalled leader returned %v", err)
			}
			leases, err := client.CoordinationV1().Leases("ns").List(t.Context(), metav1.ListOptions{})
			if err == nil && *leases.Items[0].Spec.HolderIdentity == "" {
				t.Error("the stalled leader released its successor's lease")
			}
			return err
		})
		if err != nil {
			t.Error(err)
		}
	})
}
