package leader_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/leader"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func TestDenialOfAnyRequestIsKnownWhileItLasts(t *testing.T) {
	for _, verb := range []string{"get", "create", "update"} {
		synctest.Test(t, func(t *testing.T) {
			client := fake.NewSimpleClientset()
			if verb == "update" {
				client = fake.NewSimpleClientset(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: names.Provisioner}})
			}
			var allowed atomic.Bool
			client.PrependReactor(verb, "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
				return !allowed.Load(), nil, apierrors.NewForbidden(coordinationv1.Resource("leases"), names.Provisioner, errors.New("no role"))
			})
			events := record.NewFakeRecorder(100)
			access := &leader.Access{Events: events}
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			go func() {
				_ = leader.Run(ctx, client, "ns", access, func(context.Context) error { <-ctx.Done(); return nil })
			}()

			for range 6 * 60 {
				if time.Sleep(time.Second); access.Denial() == nil {
					t.Fatalf("%s is denied, and that is not known", verb)
				}
			}
			allowed.Store(true)
			if time.Sleep(10 * time.Second); access.Denial() != nil || len(events.Events) != 2 {
				t.Errorf("once %s is allowed, the denial is %v, after %d events", verb, access.Denial(), len(events.Events))
			}
		})
	}
}
