package instant

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

const (
	journalKind = "pause"
	// mayBeFrozen is the journal's one phase.
	mayBeFrozen journal.Phase = "MayBeFrozen"
	// inherited is the key, among the ids of records, that stands for those of an earlier leader.
	inherited   = ""
	thawWorkers = 16
)

// permit is the record of a helper that may pause pods. It is stored before
// the helper is created, and removed once the helper has answered, or a Thaw has.
type permit struct {
	Node  string     `json:"node"`
	Claim task.Claim `json:"claim"`
	Pods  []podName  `json:"pods"`
	// For is what the copy is made for.
	For v1.ObjectReference `json:"for"`
}

type entry = journal.Entry[permit]

type jobKey struct{ node, key string }

// pauses keeps the records, tells of each pause, and sends a Thaw after each helper that gave no answer.
type pauses struct {
	config  Config
	journal journal.Journal[permit]
	loop    *loop.Loop[string]
	lengths prometheus.Histogram

	mu sync.Mutex
	// open are the records whose helpers are at work, and unthawed, by id, those that wait for a Thaw.
	open     map[jobKey]entry
	unthawed map[string]entry
	// own has the ids of this leader's records, from before they are stored until they are removed.
	own map[string]bool
}

func newPauses(config Config) (*pauses, error) {
	p := &pauses{
		config: config, journal: journal.Open[permit](config.Inventories.Cluster.Client, config.Namespace, journalKind),
		open: map[jobKey]entry{}, unthawed: map[string]entry{}, own: map[string]bool{},
	}
	p.loop = loop.New("thaws", p.settle)
	p.lengths = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "anynode_pause_seconds", Help: "How long pods were paused for the last pass of a snapshot or a clone.",
		Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 120},
	})
	waiting := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "anynode_thaws_waiting", Help: "Helpers that may have paused pods and gave no answer, and whose thaw has not been confirmed.",
	}, func() float64 {
		p.mu.Lock()
		defer p.mu.Unlock()
		return float64(len(p.unthawed))
	})
	config.Dispatcher.OnFinished(p.finished)
	return p, errors.Join(config.Registry.Register(p.lengths), config.Registry.Register(waiting))
}

func (p *pauses) run(ctx context.Context) {
	p.loop.Add(inherited)
	p.loop.Run(ctx, thawWorkers)
}

// record must succeed before the job's helper is created.
func (p *pauses) record(ctx context.Context, job dispatch.Job, order Order, pods []podName) error {
	record := entry{ID: rand.String(10), Job: permit{Node: job.Node, Claim: order.Claim, Pods: pods, For: order.For}}
	record.Enter(mayBeFrozen)
	p.mu.Lock()
	p.own[record.ID] = true
	p.mu.Unlock()
	if _, err := p.journal.Save(ctx, record); err != nil {
		// It may have been stored all the same.
		p.loop.Add(record.ID)
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[jobKey{job.Node, job.Key}] = record
	return nil
}

// suspectLost is for a job that is about to get a helper. If it has had one, that has vanished or given up.
func (p *pauses) suspectLost(job dispatch.Job) { p.close(job, true) }

func (p *pauses) finished(job dispatch.Finished) {
	if record, wasOpen := p.close(job.Job, mayHaveLeftFrozen(job.Err)); wasOpen {
		p.tell(record.Job, job.Paused)
	}
}

// mayHaveLeftFrozen holds unless the job's last helper has answered, or the API server has refused to create it.
func mayHaveLeftFrozen(err error) bool {
	if start, ok := errors.AsType[*helperpod.StartError](err); ok {
		return start.Stage != helperpod.StageAPIServer
	}
	return err != nil && !errors.As(err, new(*dispatch.FaultError))
}

// close hands the job's record to the loop.
func (p *pauses) close(job dispatch.Job, needsThaw bool) (record entry, wasOpen bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := jobKey{job.Node, job.Key}
	if record, wasOpen = p.open[key]; !wasOpen {
		return record, false
	}
	delete(p.open, key)
	if needsThaw {
		p.unthawed[record.ID] = record
	}
	p.loop.Add(record.ID)
	return record, true
}

func (p *pauses) inherit(ctx context.Context) error {
	records, err := p.journal.List(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, record := range records {
		if !p.own[record.ID] {
			p.own[record.ID], p.unthawed[record.ID] = true, record
			p.loop.Add(record.ID)
		}
	}
	return err
}

// settle removes a record, after a Thaw if it needs one.
func (p *pauses) settle(ctx context.Context, id string) error {
	if id == inherited {
		return p.inherit(ctx)
	}
	p.mu.Lock()
	record, needsThaw := p.unthawed[id]
	p.mu.Unlock()
	if needsThaw {
		err := p.thaw(ctx, record)
		if errors.As(err, new(*dispatch.PendingError)) {
			p.loop.AddAfter(id, askInterval)
			return nil
		} else if err != nil {
			p.warn(record.Job, err)
			return err
		}
	}
	p.mu.Lock()
	delete(p.unthawed, id)
	p.mu.Unlock()
	if err := p.journal.Delete(ctx, id); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.own, id)
	return nil
}

func (p *pauses) thaw(ctx context.Context, record entry) error {
	node := record.Job.Node
	if p.config.Inventories.Cluster.Node(node) == nil {
		return nil
	}
	outcome, err := p.config.Dispatcher.Do(ctx, dispatch.Job{
		Node: node, Key: "thaw " + record.ID, Task: task.Task{Thaw: &task.Thaw{Pods: uidsOf(record.Job.Pods), Since: record.Since}},
	})
	if err == nil {
		p.tell(record.Job, outcome.Paused)
	}
	return err
}

func (r permit) podReferences() []*v1.ObjectReference {
	references := make([]*v1.ObjectReference, len(r.Pods))
	for i, pod := range r.Pods {
		references[i] = &v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: r.Claim.Namespace, Name: pod.Name, UID: pod.UID}
	}
	return references
}

// tell does nothing for a helper that paused no pod.
func (p *pauses) tell(r permit, lasted time.Duration) {
	if lasted <= 0 {
		return
	}
	p.lengths.Observe(lasted.Seconds())
	klog.InfoS("Paused the pods of a claim", "claim", klog.KRef(r.Claim.Namespace, r.Claim.Name), "node", r.Node, "for", r.For.Name, "length", lasted)
	for _, pod := range r.podReferences() {
		message := fmt.Sprintf("Pod %s was paused for %.3f s, to copy claim %s for %s %s", pod.Name, lasted.Seconds(), r.Claim.Name, r.For.Kind, r.For.Name)
		p.config.Events.Event(pod, v1.EventTypeNormal, names.ReasonPaused, message)
		p.config.Events.Event(&r.For, v1.EventTypeNormal, names.ReasonPaused, message)
	}
}

func (p *pauses) warn(r permit, cause error) {
	cause = fmt.Errorf("the pod may still be paused, since a helper on node %s gave no answer and no thaw has reached the node: %w", r.Node, cause)
	for _, pod := range r.podReferences() {
		p.config.Events.Event(pod, v1.EventTypeWarning, names.ReasonThawWaits, errcode.Labelled(cause).Error())
	}
}
