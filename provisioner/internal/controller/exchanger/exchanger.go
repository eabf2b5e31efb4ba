// Package exchanger does a rollback, and an undelete where the claim exists. Both give the claim's PV another directory.
//
// The claim's PV keeps its name, and records are named by PV, so the two directories trade names. The one that is
// displaced ends as a kept PV. Until the journal says Switching, the job can be undone, and from then on it only goes forwards.
package exchanger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
)

// Config is what exchanges work with.
type Config struct {
	Jobs   *jobs.Host
	Filler *fill.Filler
	// Namespace is anynode's own, which has the journals.
	Namespace string
	// Removal finds a PV's directory. Purge may remove it later, so the rules of a delete apply.
	Removal reclaim.Planner
	// Snapshots is nil while they are turned off.
	Snapshots *snapshot.Client
}

// Exchanger starts a job for each request, and sees it through.
type Exchanger struct {
	config   Config
	cluster  *cluster.Cluster
	journal  journal.Journal[plan]
	runner   *jobs.Runner[plan, *job]
	requests *loop.Loop[string]
}

// New starts to collect work, which Run does.
func New(config Config) (*Exchanger, error) {
	e := &Exchanger{config: config, cluster: config.Filler.Inventories.Cluster}
	e.journal = journal.Open[plan](e.cluster.Client, config.Namespace, exchange.JournalKind)
	e.runner = jobs.NewRunner(config.Jobs, e.journal, func(stored *jobs.Job[plan]) *job {
		return &job{Job: stored, exchanger: e, cluster: e.cluster, fill: config.Filler}
	})
	e.requests = loop.New("exchanges", e.consider)
	return e, loop.OnChange(e.cluster.Volumes.Informer(), func(pv *v1.PersistentVolume) {
		if metav1.HasAnnotation(pv.ObjectMeta, names.Exchange) {
			e.requests.Add(pv.Name)
		}
	})
}

// Run works until ctx ends.
func (e *Exchanger) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { e.runner.Run(ctx) })
	e.requests.Run(ctx, 1)
}

// consider starts a job for a request that has none, and has not had one.
func (e *Exchanger) consider(ctx context.Context, name string) error {
	pv := e.cluster.Volume(name)
	if pv == nil {
		return nil
	}
	request, err := exchange.RequestOf(pv)
	if err != nil {
		e.config.Filler.Events.Event(pv, v1.EventTypeWarning, names.ReasonExchangeUndone, err.Error())
		return nil
	}
	if request == nil || request.Outcome != nil {
		return nil
	}
	// A job writes its outcome before it removes its journal. So read in this order, a job that ends just now is not started again.
	hasJournal, err := e.journal.Has(ctx, request.ID)
	if err == nil && !hasJournal {
		err = e.start(ctx, *request)
	}
	if err == nil {
		e.runner.TakeUp(request.ID)
	}
	return err
}

func (e *Exchanger) start(ctx context.Context, cached exchange.Request) error {
	pv, err := e.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, cached.Holder(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	request, _ := exchange.RequestOf(pv)
	if request == nil || request.ID != cached.ID || request.Outcome != nil {
		return nil
	}
	if pv.Annotations[names.Moving] == request.ID {
		return e.report(ctx, *request, fmt.Sprintf("its journal, ConfigMap %s/%s, is gone, and with it how far it had got; "+
			"see docs/how-to/moving.md#if-a-journal-is-lost", e.config.Namespace, e.journal.Name(request.ID)))
	}
	entry := journal.Entry[plan]{ID: request.ID, Job: plan{Summary: exchange.Summary{Request: *request}}}
	entry.Enter(move.Checking)
	_, err = e.journal.Save(ctx, entry)
	return err
}

// report tells the plugin how a request ended. Undone is empty for a success.
func (e *Exchanger) report(ctx context.Context, request exchange.Request, undone string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pv, err := e.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, request.Holder(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if found, _ := exchange.RequestOf(pv); found == nil || found.Outcome != nil {
			return nil
		}
		return e.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
			exchange.Amend(pv, request.ID, func(r *exchange.Request) { r.Outcome = &exchange.Outcome{At: time.Now(), Undone: undone} })
		})
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// refusedError marks a cause that another try would not mend.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

func refuse(format string, args ...any) error { return refusedError{fmt.Errorf(format, args...)} }

func isRefusal(err error) bool { return errors.As(err, new(refusedError)) }
