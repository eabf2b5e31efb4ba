package leader

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	// denialLasts is how long a denial is remembered: several tries at the Lease. A
	// successful request does not clear it, since RBAC may allow reads and deny writes.
	denialLasts = 4 * retryPeriod
	// repeatDenial matches the rate at which client-go's spam filter lets a repeated event through.
	repeatDenial = 5 * time.Minute
)

// Access records whether RBAC denies this replica its Lease. client-go just keeps trying, so
// without this the replica would look like a healthy standby. It is safe for concurrent use.
type Access struct {
	// Events, if set, gets a warning on the Lease for as long as it is denied.
	Events record.EventRecorder

	mu               sync.Mutex
	denial           error
	denied, reported time.Time
}

// Denial returns the API server's refusal, or nil if there has been none of late.
func (a *Access) Denial() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.denied) > denialLasts {
		return nil
	}
	return a.denial
}

func (a *Access) note(namespace string, err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.denial, a.denied = err, time.Now()
	if a.Events != nil && time.Since(a.reported) >= repeatDenial {
		a.reported = a.denied
		lease := &v1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: namespace, Name: names.Provisioner}
		a.Events.Eventf(lease, v1.EventTypeWarning, names.ReasonLeaseDenied,
			"The controller can do no work without its Lease, so restore its Role and RoleBinding: %v", err)
	}
	return err
}

// observedLock tells an Access how each request ended.
type observedLock struct {
	*resourcelock.LeaseLock
	access *Access
}

func (l observedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	current, raw, err := l.LeaseLock.Get(ctx)
	return current, raw, l.access.note(l.LeaseMeta.Namespace, err)
}

func (l observedLock) Create(ctx context.Context, wanted resourcelock.LeaderElectionRecord) error {
	return l.access.note(l.LeaseMeta.Namespace, l.LeaseLock.Create(ctx, wanted))
}

func (l observedLock) Update(ctx context.Context, wanted resourcelock.LeaderElectionRecord) error {
	return l.access.note(l.LeaseMeta.Namespace, l.LeaseLock.Update(ctx, wanted))
}
