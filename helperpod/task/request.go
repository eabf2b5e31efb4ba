package task

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Version is the version of requests and answers.
const Version = 1

const (
	// MaxTasks is the most tasks in one request.
	MaxTasks = 64
	// MaxRequestBytes keeps a request below the 128 KiB that Linux allows one argument.
	MaxRequestBytes = 120 << 10
)

// Request is a batch of tasks for one node. It is the helper's only argument.
type Request struct {
	Version int `json:"version"`
	// Bases are mounted into the helper, each at the MountPath of its index.
	Bases []Base `json:"bases"`
	Tasks []Task `json:"tasks"`
	// Unseen are base paths of the node that are not mounted. Only Path and Known count.
	Unseen []Base `json:"unseen,omitempty"`
	// View is empty if the helper can be shown no more than it has.
	View View `json:"view,omitempty"`
	// NotAfter, if set, is the last moment by the node's clock at which a Delete or a
	// DeleteForeign may begin. Later it is Postponed, since its caller may have changed its mind.
	NotAfter time.Time `json:"notAfter,omitzero"`
}

// View says how much of the node a helper sees, to find a disk that has left its base path.
type View string

// The views.
const (
	// NarrowView is the base paths that the tasks need. After the fault NeedsOthers, the caller asks again with the WideView.
	NarrowView View = "narrow"
	// WideView is all base paths that can be mounted, and NodeRoot.
	WideView View = "wide"
)

// NodeRoot has all the node's filesystems.
var NodeRoot = Mount{Host: "/", Path: "/node/root"}

// Base is a directory on the node that holds volumes.
type Base struct {
	Path string `json:"path"`
	// Known are the disks that existing PVs place at this path. They let the
	// helper tell an unmounted disk from a new one.
	Known []Identity `json:"known,omitempty"`
	// Sighting may be set for a path without PVs.
	Sighting *Sighting `json:"sighting,omitempty"`
	// Shared says that the path is on a filesystem which several nodes have mounted, unless this node lacks it.
	Shared bool `json:"shared,omitempty"`
	// Above, if set, is a directory above Path that is mounted read-only in its place, because the kubelet finds no
	// directory at Path. If there is none, the helper judges the filesystem that Path would be made on.
	Above string `json:"above,omitempty"`
}

// Mounted returns the directory of the node that is mounted for the base path.
func (b Base) Mounted() string {
	return cmp.Or(b.Above, b.Path)
}

// MountPath is where the helper finds the base path with this index.
func MountPath(index int) string {
	return "/base/" + strconv.Itoa(index)
}

// Encode returns the request as a container argument.
func (r Request) Encode() (string, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return "", fmt.Errorf("encode the request: %w", err)
	}
	// The kubelet rewrites $(NAME) and $$ in arguments.
	argument := strings.ReplaceAll(string(data), "$", `\u0024`)
	if len(argument) > MaxRequestBytes {
		return "", fmt.Errorf("the request takes %d bytes, and the limit is %d; use fewer or shorter base paths",
			len(argument), MaxRequestBytes)
	}
	return argument, nil
}

// DecodeRequest reads a request, and refuses one that it does not wholly understand.
func DecodeRequest(argument string) (Request, error) {
	var header struct{ Version int }
	if err := json.Unmarshal([]byte(argument), &header); err != nil {
		return Request{}, fmt.Errorf("read the request: %w", err)
	}
	if header.Version != Version {
		return Request{}, fmt.Errorf("the request has version %d, and this helper reads version %d; "+
			"give the controller and its helpers the same image", header.Version, Version)
	}

	var request Request
	decoder := json.NewDecoder(strings.NewReader(argument))
	// An unknown field may be a safeguard that this helper would skip.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return Request{}, fmt.Errorf("read the request: %w", err)
	}
	if len(request.Tasks) > MaxTasks {
		return Request{}, fmt.Errorf("the request has %d tasks, and the limit is %d", len(request.Tasks), MaxTasks)
	}
	for i, t := range request.Tasks {
		if n := len(t.rows()); n != 1 {
			return Request{}, fmt.Errorf("task %d has %d kinds, and must have one", i, n)
		}
	}
	return request, nil
}
