// Package errcode gives each failure a stable code, for programs to go by in place of its words.
//
// The provisioner library makes an event of an error's text, under one reason for all
// failures. So the codes travel in that text: "[NoRoom] cannot create the volume ...". They
// come first because some texts end with a command to paste.
package errcode

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Code names the cause of a failure. Each task.Cause is one too. Users depend on them, so none may change.
type Code string

// The codes that are no task.Cause. docs/how-to/troubleshooting.md has a row for each.
const (
	InvalidClass     Code = "InvalidClass"
	InvalidClaim     Code = "InvalidClaim"
	InvalidDirectory Code = "InvalidDirectory"
	CloneSource      Code = "CloneSource"
	PVNotSaved       Code = "PVNotSaved"

	NoNode         Code = "NoNode"
	WrongNode      Code = "WrongNode"
	NodeLabel      Code = "NodeLabel"
	NodeDown       Code = "NodeDown"
	NodeGone       Code = "NodeGone"
	ForbiddenTaint Code = "ForbiddenTaint"

	HelperAtWork   Code = "HelperAtWork"
	HelperSlow     Code = "HelperSlow"
	HelperRefused  Code = "HelperRefused"
	HelperRejected Code = "HelperRejected"
	HelperImage    Code = "HelperImage"
	HelperStart    Code = "HelperStart"
	NoAnswer       Code = "NoAnswer"
	APIError       Code = "APIError"

	StillClaimed    Code = "StillClaimed"
	StillWanted     Code = "StillWanted"
	SharedDirectory Code = "SharedDirectory"
	Restored        Code = "Restored"
	UnreadablePV    Code = "UnreadablePV"
	ForeignVolume   Code = "ForeignVolume"

	Overdue              Code = "Overdue"
	InvalidSnapshot      Code = "InvalidSnapshot"
	NoSnapshotController Code = "NoSnapshotController"

	Other Code = "Other"
)

type codedError struct {
	error
	code Code
}

func (e codedError) Unwrap() error { return e.error }

// Wrap gives err, which may be nil, a code and leaves its text alone. A code that err has already is more exact, and stays.
func (c Code) Wrap(err error) error {
	if err == nil || Of(err)[0] != Other {
		return err
	}
	return codedError{err, c}
}

// Errorf is fmt.Errorf for an error with this code.
func (c Code) Errorf(format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), c}
}

// Of returns the error's code, or one for each way in which a node's disks failed.
func Of(err error) []Code {
	if coded, ok := errors.AsType[codedError](err); ok {
		return []Code{coded.code}
	}
	var codes []Code
	if failure, ok := errors.AsType[*dispatch.FaultError](err); ok {
		for _, fault := range failure.Faults {
			if code := Code(fault.Cause); wellFormed.MatchString(string(code)) && !slices.Contains(codes, code) {
				codes = append(codes, code)
			}
		}
	}
	if len(codes) == 0 {
		return []Code{byType(err)}
	}
	return codes
}

var byStage = map[helperpod.Stage]Code{
	helperpod.StageAPIServer: HelperRefused,
	helperpod.StageKubelet:   HelperRejected,
	helperpod.StageImage:     HelperImage,
	helperpod.StageContainer: HelperStart,
	helperpod.StageMount:     Code(task.DiskError),
}

func byType(err error) Code {
	var pending *dispatch.PendingError
	var taint *helperpod.TaintError
	var start *helperpod.StartError
	switch {
	case errors.As(err, &pending) && pending.Running:
		return HelperAtWork
	case pending != nil:
		return HelperSlow
	case errors.As(err, &taint) && taint.NodeDown:
		return NodeDown
	case taint != nil:
		return ForbiddenTaint
	case errors.As(err, &start):
		return cmp.Or(byStage[start.Stage], Other)
	case errors.Is(err, helperpod.ErrUnknown):
		return NoAnswer
	case errors.Is(err, volume.ErrNoNode):
		return NodeGone
	case errors.As(err, new(*apierrors.StatusError)):
		return APIError
	}
	return Other
}

var (
	wellFormed = regexp.MustCompile(`^\w+$`)
	// preamble is what client-go and the provisioner library put before the controller's words.
	preamble = regexp.MustCompile(`^(\(combined from similar events\): )?(failed to provision volume with StorageClass "[^"]*": )?`)
	// label counts only at the start, since the text after it quotes users.
	label = regexp.MustCompile(`^\[(\w+(?:, \w+)*)\] `)
)

// Labelled returns err, which may be nil, with its codes at the start of its text. Use it last, where an error becomes an event.
func Labelled(err error) error {
	if err == nil {
		return nil
	}
	var words []string
	for _, code := range Of(err) {
		words = append(words, string(code))
	}
	return fmt.Errorf("[%s] %w", strings.Join(words, ", "), err)
}

// Read splits an event's message into its codes and the controller's words.
func Read(message string) (codes []Code, words string) {
	words = preamble.ReplaceAllString(message, "")
	match := label.FindStringSubmatch(words)
	if match == nil {
		return []Code{Other}, words
	}
	for code := range strings.SplitSeq(match[1], ", ") {
		codes = append(codes, Code(code))
	}
	return codes, words[len(match[0]):]
}
