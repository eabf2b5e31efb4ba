package task

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A move takes these tasks, and each can be repeated:
//
//	Estimate            source  what a copy needs
//	Create with Reserve target  picks a disk, and makes an Incoming record
//	Copy                both    as often as wanted, while the pods run
//	Fence               source  once the pods are gone
//	Copy with Final     both    puts the copy in its place, ready for a PV
//	Commit              target  once the PV points there
//	Discard             source  after the grace period
//
// Until the PV points to the target, Unfence on the source and Discard on the target undo it.
// An import takes the same tasks, without those that change the source.

// Attempt is the owner of a job's records, and what keeps a late helper from doing harm.
//
// Unfence, Commit and Discard end an attempt on their base path. From then on, a task that
// would begin something there for that attempt, or an earlier one, fails with Superseded.
// A task with a higher Number takes the job's Incoming copy over, with its data.
type Attempt struct {
	// Job is never used for another job. It has up to 63 lower-case letters, digits and dashes.
	Job string `json:"job"`
	// Number starts at 1, and must rise if the job goes forwards again after an Unfence or a Discard.
	Number int `json:"number"`
}

var jobID = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// Check says why this cannot be an attempt.
func (a Attempt) Check() error {
	if !jobID.MatchString(a.Job) || a.Number < 1 {
		return fmt.Errorf("%q with the number %d is not an attempt of a job", a.Job, a.Number)
	}
	return nil
}

// RecordKind says what a record stands for. A plain volume has none.
// Delete, Prune and Resize refuse a record that has one, and a Scan lists it apart.
type RecordKind string

// The kinds of records that belong to a job.
const (
	// Incoming is a copy that a job is making, or has made and not yet committed.
	Incoming RecordKind = "incoming"
	// Fenced is a volume that a job has put out of the reach of pods.
	Fenced RecordKind = "fenced"
	// SnapshotRecord is a volume as it once was. Its job lasts until the snapshot is deleted.
	SnapshotRecord RecordKind = "snapshot"
)

// Check fails for a kind that this release does not know.
func (k RecordKind) Check() error {
	switch k {
	case Incoming, Fenced, SnapshotRecord:
		return nil
	}
	return fmt.Errorf("%q is not a kind of record", k)
}

// Size is what a tree takes on its disk.
type Size struct {
	Bytes int64 `json:"bytes,omitempty"`
	// Files counts inodes, directories too.
	Files int64 `json:"files,omitempty"`
}

// Reserve makes a Create stop short: the volume gets its disk, its record and its quota, and
// waits for a Copy, which also brings the owner and the mode. The result has a Placement.
type Reserve struct {
	// Attempt is zero for a clone, whose record is that of any unfinished volume.
	Attempt Attempt `json:"attempt,omitzero"`
	// Needs comes from an Estimate. A disk with less free is passed over.
	Needs Size `json:"needs,omitzero"`
	// Leaves is set for a move, which must not end on a less lasting medium than its source has.
	Leaves Medium `json:"leaves,omitempty"`
}

// Held is a volume, or a copy of one, that a job works on.
//
// As a Fence it renames the volume's directory into the ledger, so that no pod can mount it,
// and then looks through the mounts of every process on the node. It is done only if none is
// left of the directory. Otherwise it fails with StillMounted, and the directory stays renamed.
//
// As an Unfence it puts the directory back. It is done also if there never was a fence.
//
// As a Commit it makes an Incoming copy that has had its Final pass a plain volume. Do it only
// once a PV points there, since a plain volume without one is an orphan.
//
// As a Discard it removes, with its data, an Incoming copy, a Fenced volume or a snapshot of this attempt
// or an earlier one. It is done also if there is none, and never touches a plain volume. For an
// Incoming copy it needs neither Dir nor Disk, so it can be sent to each base path that a Create with
// Reserve was offered. Without Dir it removes nothing else.
type Held struct {
	Location
	Attempt Attempt `json:"attempt,omitzero"`
	// Foreign marks the directory of a replaced provisioner, which has neither a record nor a Disk.
	Foreign bool `json:"foreign,omitempty"`
	// NeedsRecord has a Fence fail with NoRoom on a disk that is too full for its record. A Rename could not follow there.
	NeedsRecord bool `json:"needsRecord,omitempty"`
	// IfUnchanged is for the Fence of a committed copy. That then fails with Changed,
	// and stays in force, unless the copy is still as its Final pass has left it.
	IfUnchanged bool `json:"ifUnchanged,omitempty"`
}

// HeldRecord is a job's record that a Scan found. One whose job is over can be given to a Discard.
type HeldRecord struct {
	Held
	Kind  RecordKind `json:"kind"`
	Claim Claim      `json:"claim"`
	Bytes int64      `json:"bytes"`
	Taken Taken      `json:"taken,omitzero"`
	// Unused marks an Incoming copy that is unfinished and has no file.
	Unused bool `json:"unused,omitempty"`
}

// Source is a tree to read. Either Volume or Directory is set. As an Estimate, its result has a Size.
type Source struct {
	// Volume is a move's source if it has an Attempt. Otherwise it is a clone's, or a snapshot.
	Volume *Held `json:"volume,omitempty"`
	// Directory is the absolute path of an import on the node. It is mounted read-only.
	Directory string `json:"directory,omitempty"`
	// MayChange lets the Final pass of a clone or an import count though the source changed meanwhile. Otherwise that fails with InUse.
	MayChange bool `json:"mayChange,omitempty"`
	// InUse says that a pod has the source. Where a write through mmap may leave the ctime alone, its content is then compared too.
	InUse bool `json:"inUse,omitempty"`
}

func (s *Source) needs() needs {
	switch {
	case s == nil:
		return needs{}
	case s.Volume != nil:
		return needs{volumes: []Location{s.Volume.Location}}
	}
	return needs{mounts: []Mount{{Host: s.Directory, Path: ImportPath}}}
}

// Copy is one pass, which makes a reserved volume equal to a source. It sends only what
// differs, so a pass that was cut short is resumed by asking again. Its result has Copied.
//
// On one node it has From and To. Between two, the receiver has To and a Peer, and the sender
// has From and a Peer. The receiver's result is the one that counts.
type Copy struct {
	From *Source `json:"from,omitempty"`
	To   *Held   `json:"to,omitempty"`
	Peer *Peer   `json:"peer,omitempty"`
	// Final ends by syncing the copy and renaming it to its directory. After that, every pass of the
	// attempt is done at once. The source of a move must have been fenced by the same attempt.
	Final bool `json:"final,omitempty"`
	// BytesPerSecond limits the file content that is sent. Zero is no limit.
	BytesPerSecond int64 `json:"bytesPerSecond,omitempty"`
	// Privileges are a receiver's. A helper that reads the source itself has all.
	Privileges Privileges `json:"privileges,omitempty"`
}

func (c *Copy) needs() needs {
	n := c.From.needs()
	switch {
	case c.To == nil:
		n.capabilities = toSend
	case c.From == nil:
		n.volumes, n.capabilities = append(n.volumes, c.To.Location), slices.Concat(toReceive, c.Privileges.capabilities())
	default:
		n.volumes, n.capabilities = append(n.volumes, c.To.Location), toCopy
	}
	return n
}

// Peer is the helper at the other end of a Copy. Both have the job's key in KeyVariable.
type Peer struct {
	// Session is random, and equal for the two helpers of one pass. No other helper can join them.
	Session string `json:"session"`
	// Address is the receiver's IP address. Only the sender has it.
	Address string `json:"address,omitempty"`
}

const (
	// CopyPort is the TCP port that a receiver listens on.
	CopyPort = 8082
	// KeyVariable holds the secret from which the two helpers of a Copy derive their TLS keys.
	KeyVariable = "ANYNODE_COPY_KEY"

	// ImportPath is where the helper finds a Source's Directory.
	ImportPath = "/import"
	// NodeProcPath is where the helper of a Fence finds the node's /proc.
	NodeProcPath = "/node-proc"
)

// The causes of faults that only a job's tasks have.
const (
	// Superseded: the attempt has ended, or the record belongs to a later one or to another job.
	Superseded Cause = "Superseded"
	// StillMounted: a process on the node has the fenced directory mounted.
	StillMounted Cause = "StillMounted"
	// Busy: another helper is still copying to the volume.
	Busy Cause = "Busy"
	// Unreachable: the two helpers of a Copy could not connect.
	Unreachable Cause = "Unreachable"
	// Interrupted: the other helper of a Copy went away, or the connection broke.
	Interrupted Cause = "Interrupted"
)

// Copied is how far a pass has got.
type Copied struct {
	// Seen is the part of the source that has been dealt with. It ends near the source's Size.
	Seen Size `json:"seen,omitzero"`
	// Read is the bytes of content that were read, since their files were new or may have changed.
	Read int64 `json:"read,omitempty"`
	// Sent is the bytes of content that differed. It tells how much a further pass would have to do.
	Sent int64 `json:"sent,omitempty"`

	// Took leaves out the start of the helpers. It and NotKept are set in the result of the helper that writes.
	Took time.Duration `json:"took,omitempty"`
	// NotKept names the flags and nested subvolumes that the files of this pass have lost.
	NotKept string `json:"notKept,omitempty"`
}

// ProgressEvery is how often a helper that reads a source logs a LogLine.
const ProgressEvery = 2 * time.Second

const progressMarker = "anynode-progress:"

// LogLine is how a helper that reads a source tells of its progress.
func (c Copied) LogLine() string {
	data, _ := json.Marshal(c) // Numbers always encode.
	return progressMarker + string(data)
}

// ParseProgress reads what LogLine wrote.
func ParseProgress(line string) (c Copied, ok bool) {
	data, ok := strings.CutPrefix(line, progressMarker)
	return c, ok && json.Unmarshal([]byte(data), &c) == nil
}
