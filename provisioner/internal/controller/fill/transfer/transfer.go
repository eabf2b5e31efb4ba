// Package transfer runs the passes of a copy: in one helper on one node, or in a receiver and a
// sender on two. The helpers outlive the controller, and whoever asks for the same pass takes them up.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// Source is a tree on a node.
type Source struct {
	Node string
	task.Source
}

// Target is a volume that a Create with Reserve has made on a node.
type Target struct {
	Node string
	task.Held
}

// Pass makes a target equal to its source. task.Copy describes Final and BytesPerSecond.
type Pass struct {
	From           Source
	To             Target
	Final          bool
	BytesPerSecond int64
	// OnProgress, if set, is called every few seconds, and not after Run has returned.
	OnProgress func(Progress)
}

// JobID is the job of the target's attempt. A clone has no attempt, and goes by its volume's name.
func (p Pass) JobID() string {
	return cmp.Or(p.To.Attempt.Job, p.To.Volume)
}

// Runner runs passes. It is safe for concurrent use, with one pass for each target at a time.
type Runner struct {
	Client     kubernetes.Interface
	Namespace  string
	Dispatcher *dispatch.Dispatcher
	// Owners take a job's key along when they are deleted.
	Owners []metav1.OwnerReference

	grants grants
}

// Run does one pass. After an error, the next pass resumes it. If ctx ends, the helpers go on.
// A pass that failed on a node is a *dispatch.FaultError.
func (r *Runner) Run(ctx context.Context, pass Pass) (copied task.Copied, err error) {
	err = r.withPrivileges(ctx, pass, func(c *copying) (err error) {
		defer c.reportProgress(ctx)()
		if pass.From.Node != pass.To.Node {
			copied, err = c.betweenNodes(ctx)
		} else {
			copied, err = c.run(ctx, c.onOneNode(), c.progress.ofReader)
		}
		return err
	})
	return copied, err
}

// End removes a job's helpers and its key. Every job that has called Run calls it, however it ends.
func (r *Runner) End(ctx context.Context, jobID string) error {
	r.grants.forget(jobID)
	helpers, err := r.helpersOf(ctx, jobID)
	if err != nil {
		return err
	}
	return errors.Join(r.remove(ctx, helpers), r.removeKey(ctx, jobID))
}

// Jobs returns the ids of the jobs that have a helper or a key, each with the targets that its helpers fill.
func (r *Runner) Jobs(ctx context.Context) (map[string][]Target, error) {
	ofAnyJob := metav1.ListOptions{LabelSelector: names.JobLabel}
	keys, keysErr := r.Client.CoreV1().ConfigMaps(r.Namespace).List(ctx, ofAnyJob)
	pods, podsErr := r.Client.CoreV1().Pods(r.Namespace).List(ctx, ofAnyJob)
	if err := errors.Join(keysErr, podsErr); err != nil {
		return nil, fmt.Errorf("list what copies have left: %w", err)
	}
	jobs := map[string][]Target{}
	for _, key := range keys.Items {
		jobs[key.Labels[names.JobLabel]] = nil
	}
	for _, pod := range pods.Items {
		id := pod.Labels[names.JobLabel]
		targets := jobs[id]
		if to := copyOf(pod).To; to != nil {
			targets = append(targets, Target{Node: pod.Spec.NodeName, Held: *to})
		}
		jobs[id] = targets
	}
	return jobs, nil
}
