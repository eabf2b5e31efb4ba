package helperpod

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
)

// Shortcut brings a container's termination message sooner than the kubelet, which
// looks at its containers once a second. Whichever of the two comes first counts.
type Shortcut interface {
	// Prepare changes a pod that has its name and is about to be created.
	Prepare(pod *v1.Pod)
	// Await is given the created pod, and must not block. A message on the channel says
	// that the container has succeeded and may be removed. ctx ends when none is wanted any more.
	Await(ctx context.Context, pod *v1.Pod) <-chan string
}

type noShortcut struct{}

func (noShortcut) Prepare(*v1.Pod) {}

func (noShortcut) Await(context.Context, *v1.Pod) <-chan string { return nil }

// blameShortcut makes a container that did not start worth a second pod, which goes
// without the shortcut: what was added for speed must never be what fails a job.
func blameShortcut(err error) error {
	if start, ok := errors.AsType[*StartError](err); ok && start.Stage == StageContainer {
		return errors.Join(errShortcut, err)
	}
	return err
}
