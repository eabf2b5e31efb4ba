package dispatch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// Lasting is a task that may take hours. It waits in no lane, and its helper outlives the controller.
type Lasting struct {
	Node string
	Task task.Task
	// Mark is given each new pod, to add what its task needs and what it can be found by.
	Mark func(*v1.Pod)
	// Resume, if set, is a helper that is at this very task already.
	Resume     *v1.Pod
	OnProgress func(helperpod.Progress)
}

// RunLasting runs the task in a helper of its own. If ctx ends, the helper goes on.
// A task that failed on the node is a *FaultError.
func (d *Dispatcher) RunLasting(ctx context.Context, lasting Lasting) (task.Result, error) {
	started, work := time.Now(), workOf(lasting.Task.Kind())
	request := task.Request{Version: task.Version, Tasks: []task.Task{lasting.Task}}
	for _, path := range sets.List(sets.New(lasting.Task.BasePaths()...)) {
		request.Bases = append(request.Bases, task.Base{Path: path})
	}
	job := helperpod.Job{
		Node: lasting.Node, Lasting: true, OnProgress: lasting.OnProgress, MessageInLog: task.MessageInLastLine,
		Pod: func(ctx context.Context, node *v1.Node) (*v1.Pod, error) {
			critical, err := d.needsCriticalPriority(ctx, readsSourceOfMove(lasting.Task), node)
			if err != nil {
				return nil, err
			}
			pod, err := d.pod(node, work, request)
			if err != nil {
				return nil, err
			}
			if critical {
				makeCritical(pod)
			}
			pod.Labels[names.HelperLabel] = names.ByJob
			lasting.Mark(pod)
			return pod, nil
		},
	}
	if lasting.Resume != nil {
		job.Resume = &helperpod.RunningPod{Pod: lasting.Resume, Container: names.HelperContainer}
	}
	result, err := d.resultOf(ctx, job, request)
	if ctx.Err() != nil {
		return task.Result{}, ctx.Err()
	}
	for _, observe := range d.finished {
		observe(Finished{Job: Job{Node: lasting.Node, Task: lasting.Task}, Took: time.Since(started), Err: err})
	}
	return result, err
}

func readsSourceOfMove(t task.Task) bool {
	if t.Copy == nil || t.Copy.From == nil {
		return false
	}
	source := t.Copy.From.Volume
	return source != nil && source.Attempt.Job != ""
}

func (d *Dispatcher) resultOf(ctx context.Context, job helperpod.Job, request task.Request) (task.Result, error) {
	exit, err := d.runner.Run(ctx, job)
	if err != nil {
		return task.Result{}, withRemedy(err)
	}
	answer, err := request.DecodeAnswer(withoutProgress(exit.Message), exit.Log)
	if err != nil {
		return task.Result{}, withRemedy(fmt.Errorf("the helper ended with code %d (%s) and %w, so %w", exit.Code, exit.Reason, err, helperpod.ErrUnknown))
	}
	if result := answer.Results[0]; !result.Done {
		return task.Result{}, &FaultError{Faults: result.Faults}
	}
	return answer.Results[0], nil
}

// withoutProgress is for a helper that died, whose message is the end of its log.
func withoutProgress(message string) string {
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(message)), func(line string) bool {
		_, isProgress := task.ParseProgress(line)
		return isProgress
	})
	return strings.Join(lines, "")
}
