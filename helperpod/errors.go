package helperpod

import (
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
)

// ErrUnknown is wrapped by every error after which the pod may have done some
// or all of its work.
var ErrUnknown = errors.New("its outcome is unknown")

// TaintError says that a taint keeps pods off the node.
type TaintError struct {
	Taint v1.Taint
	// NodeDown is set if the taint marks the node as unreachable or out of
	// service. Otherwise its key is among the runner's ForbiddenTaints.
	NodeDown bool
}

func (e *TaintError) Error() string {
	if e.NodeDown {
		return fmt.Sprintf("the node is down (taint %s)", e.Taint.ToString())
	}
	return fmt.Sprintf("the node has the forbidden taint %s", e.Taint.ToString())
}

// Stage is how far a pod got before it failed to start.
type Stage string

// The stages of a pod's start.
const (
	StageAPIServer Stage = "was refused by the API server"
	StageKubelet   Stage = "was rejected by the kubelet"
	StageMount     Stage = "cannot mount a host path"
	StageImage     Stage = "cannot get its image"
	StageContainer Stage = "cannot start its container"
)

// StartError says that the pod's container had not run when the pod was given up.
type StartError struct {
	Stage Stage
	// Message is in the words of the API server, the kubelet or the runtime.
	Message string
	// HostPath is the path of the hostPath volume at fault, if there is one.
	HostPath string
}

func (e *StartError) Error() string {
	return fmt.Sprintf("the helper pod %s: %s", e.Stage, e.Message)
}

// MissingPathsError is the StartError of a pod with hostPath volumes of the type Directory, at whose paths the kubelet finds none.
type MissingPathsError struct {
	*StartError
	// Paths are those that the kubelet has reported so far.
	Paths []string
}

func (e *MissingPathsError) Unwrap() error { return e.StartError }

// errLost marks a pod that was deleted or evicted before it finished.
var errLost = errors.New("the helper pod was removed before it finished")

// errShortcut marks a pod that may have failed because of its Shortcut.
var errShortcut = errors.New("the helper pod did not start with its shortcut")

// isReplaceable says whether a new pod, made from a fresh look at the node, may fare better.
func isReplaceable(err error) bool {
	var start *StartError
	return errors.Is(err, errLost) || errors.Is(err, errShortcut) || errors.As(err, &start) && start.Stage == StageKubelet
}
