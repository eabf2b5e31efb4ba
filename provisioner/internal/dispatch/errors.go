package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	stillWaiting = "still waiting for "
	atWork       = "which is at work; a large clone or delete takes time, and otherwise one of the node's disks may hang"
	notStarted   = "to start; if this lasts, check the node's kubelet"
)

// PendingError says that a job is not finished, and goes on.
type PendingError struct {
	Namespace string
	helperpod.Progress
	// Healthy says that nothing but the wait itself is known against the helper, and that the wait is not yet unusual.
	Healthy bool
}

func (e *PendingError) Error() string {
	switch {
	case e.Pod == "":
		return stillWaiting + "the API server to accept a helper pod"
	case e.Running:
		return fmt.Sprintf(stillWaiting+"helper pod %s/%s, "+atWork, e.Namespace, e.Pod)
	case e.Warning != "":
		return fmt.Sprintf(stillWaiting+"helper pod %s/%s to start (%s); check the node", e.Namespace, e.Pod, e.Warning)
	}
	return fmt.Sprintf(stillWaiting+"helper pod %s/%s "+notStarted, e.Namespace, e.Pod)
}

// TellsOfPlainStart says whether an event's message ends with the PendingError of a helper that is yet to start, and against which nothing is known.
func TellsOfPlainStart(message string) bool { return strings.HasSuffix(message, notStarted) }

// Awaited says what a Healthy job waits for, in words that report no failure.
func (e *PendingError) Awaited() string {
	switch {
	case e.Pod == "":
		return "Waiting for the API server to accept a helper pod"
	case e.Running:
		return fmt.Sprintf("Waiting for helper pod %s/%s, which is at work", e.Namespace, e.Pod)
	}
	return fmt.Sprintf("Waiting for helper pod %s/%s to start", e.Namespace, e.Pod)
}

// FaultError says why a task could not be done on its node.
type FaultError struct {
	Faults []task.Fault
}

// maxFaultsShown keeps the event of a node with dozens of disks readable.
const maxFaultsShown = 6

func (e *FaultError) Error() string {
	var details, remedies []string
	for i, fault := range e.Faults {
		if i < maxFaultsShown && !slices.Contains(details, fault.Detail) {
			details = append(details, fault.Detail)
		}
		if remedy := cmp.Or(fault.Remedy, rowOf(fault.Cause).remedy); remedy != "" && !slices.Contains(remedies, remedy) {
			remedies = append(remedies, remedy)
		}
	}
	if hidden := len(e.Faults) - maxFaultsShown; hidden > 0 {
		details = append(details, fmt.Sprintf("%d more base paths cannot be used", hidden))
	}
	return strings.Join(append(details, remedies...), "; ")
}

var startRemedies = map[helperpod.Stage]string{
	helperpod.StageAPIServer: "let anynode's namespace run pods as root with hostPath volumes (Pod Security level privileged), and check its quotas and admission policies",
	helperpod.StageKubelet:   "relieve the node's pressure, or free one of its pod slots",
	helperpod.StageImage:     "make the image available to the node, or correct --helper-image and --helper-pull-secrets",
	helperpod.StageContainer: "check that --helper-image is anynode's image, and the node's container runtime",
}

// withRemedy adds to the runner's errors what an admin of anynode can do about them.
func withRemedy(err error) error {
	var taint *helperpod.TaintError
	var start *helperpod.StartError
	switch {
	case errors.As(err, &taint) && taint.NodeDown:
		return fmt.Errorf("%w; bring the node back, or delete it if it is gone for good", err)
	case errors.As(err, &taint):
		return fmt.Errorf("%w; remove the taint, or take its key out of --forbidden-taints", err)
	case errors.As(err, &start) && startRemedies[start.Stage] != "":
		return fmt.Errorf("%w; %s", err, startRemedies[start.Stage])
	case errors.Is(err, helperpod.ErrUnknown):
		return fmt.Errorf("%w; it will be tried again", err)
	}
	return err
}

// adviseOnMissingDisks adds a remedy that the helper cannot give, since it does not know its node's name.
func adviseOnMissingDisks(node string, answer task.Answer) {
	advise := func(fault *task.Fault) {
		if fault != nil && fault.MissingDisk != "" {
			fault.Remedy = fmt.Sprintf("%s, or, if it has been replaced, say so (kubectl annotate node %s %s%s=true)",
				cmp.Or(fault.Remedy, rowOf(fault.Cause).remedy), node, names.ReplacedDiskPrefix, fault.MissingDisk)
		}
	}
	for _, disk := range answer.Disks {
		advise(disk.Fault)
	}
	for _, result := range answer.Results {
		for i := range result.Faults {
			advise(&result.Faults[i])
		}
	}
}
