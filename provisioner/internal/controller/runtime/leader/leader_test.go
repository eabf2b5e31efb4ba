package leader_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/leader"
)

func TestLeaseIsHeldWhileWindingDownAndThenHandedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		stopped := make(chan time.Time, 1)
		first, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		go func() {
			if err := leader.Run(first, client, "ns", new(leader.Access), func(context.Context) error {
				<-first.Done()
				time.Sleep(time.Minute)
				stopped <- time.Now()
				return nil
			}); err != nil {
				t.Error(err)
			}
		}()
		synctest.Wait()

		err := leader.Run(t.Context(), client, "ns", new(leader.Access), func(context.Context) error {
			if len(stopped) == 0 {
				return errors.New("two replicas work at once")
			}
			if waited := time.Since(<-stopped); waited > 5*time.Second {
				return errors.New("the lease was not released: waited " + waited.String())
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}

func TestWorkEndsWhenTheLeaseCannotBeRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		client.PrependReactor("update", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New("connection refused")
		})
		began := time.Now()
		err := leader.Run(t.Context(), client, "ns", new(leader.Access), func(leading context.Context) error {
			<-leading.Done()
			return nil
		})
		if !errors.Is(err, leader.ErrLost) || time.Since(began) >= 15*time.Second {
			t.Errorf("after %s, got %v", time.Since(began), err)
		}
	})
}
