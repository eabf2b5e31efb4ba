//go:build linux

package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/anynode-storage/anynode/helperpod/task"
)

const (
	version = 1
	// versionWithKind is that of a record with a Kind, which an earlier release must not take for a plain volume's.
	versionWithKind = 2
	// maxFileBytes is the longest id or record that is read.
	maxFileBytes = 16 << 10
)

// ErrDamaged says that a file of the ledger is torn, foreign or of an unknown version.
var ErrDamaged = errors.New("it is damaged or not understood")

var volumeName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*$`)

// Record is what the disk knows of one volume.
type Record struct {
	Volume   string     `json:"volume"`
	Claim    task.Claim `json:"claim"`
	Dir      string     `json:"dir"`
	Bytes    int64      `json:"bytes"`
	Siblings string     `json:"siblings,omitempty"`
	Quota    bool       `json:"quota,omitempty"`
	// Project is the quota's id on XFS and ext4. The directory has it too, but its owner can change that.
	Project uint32 `json:"project,omitempty"`
	// Needs is the size of a copy's source. It counts only while the copy is in tmp.
	Needs task.Size `json:"needs,omitzero"`

	// Kind is empty for a plain volume. A record that has one belongs to the job of its Attempt.
	Kind    task.RecordKind `json:"kind,omitempty"`
	Attempt task.Attempt    `json:"attempt,omitzero"`
	// Foreign marks a replaced provisioner's volume, which has a record only while it is fenced.
	Foreign bool `json:"foreign,omitempty"`
	// Taken describes a snapshot.
	Taken task.Taken `json:"taken,omitzero"`
	// Privileges are those that a receiver of the copy has had. A later one without them could not see or undo all that it did.
	Privileges task.Privileges `json:"privileges,omitempty"`
	// Digest is that of the tree, as the last pass of a job has left it.
	Digest string `json:"digest,omitempty"`

	// Unwritten marks a fence that only the name of its directory tells of.
	Unwritten bool `json:"-"`
}

func (r Record) version() int {
	if r.Kind != "" {
		return versionWithKind
	}
	return version
}

type recordFile struct {
	Version int `json:"version"`
	Record
}

type idFile struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

// Check says why the record cannot be stored.
func (r Record) Check() error {
	if len(r.Volume) > task.MaxNameBytes || !volumeName.MatchString(r.Volume) {
		return fmt.Errorf("%q is not the name of a volume", r.Volume)
	}
	if err := task.CheckDir(r.Dir); err != nil {
		return fmt.Errorf("%q cannot be a volume's directory: %w", r.Dir, err)
	}
	if r.Bytes < 0 {
		return fmt.Errorf("the size %d is negative", r.Bytes)
	}
	if r.Kind != "" {
		if err := cmp.Or(r.Kind.Check(), r.Attempt.Check()); err != nil {
			return err
		}
	}
	// With this limit a record fits maxFileBytes even if JSON escapes every byte.
	const maxTextBytes = 1024
	if len(r.Claim.Namespace)+len(r.Claim.Name)+len(r.Siblings)+len(r.Taken.Name) > maxTextBytes {
		return fmt.Errorf("the names of the claim and its siblings take more than %d bytes", maxTextBytes)
	}
	return nil
}

func encode[File recordFile | idFile](file File) []byte {
	data, _ := json.Marshal(file) // Strings and numbers always encode.
	return append(data, '\n')
}

func decodeRecord(volume string, data []byte) (Record, error) {
	var file recordFile
	err := json.Unmarshal(data, &file)
	if err = checkDecoded(file.Version, file.version(), err); err != nil {
		return Record{}, err
	}
	if file.Volume != volume {
		return Record{}, fmt.Errorf("%w: it names the volume %q", ErrDamaged, file.Volume)
	}
	if err := file.Check(); err != nil {
		return Record{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return file.Record, nil
}

func decodeID(data []byte) (string, error) {
	var file idFile
	err := json.Unmarshal(data, &file)
	if err = checkDecoded(file.Version, version, err); err != nil {
		return "", err
	}
	if file.ID == "" {
		return "", fmt.Errorf("%w: it has no id", ErrDamaged)
	}
	return file.ID, nil
}

func checkDecoded(found, expected int, err error) error {
	// Another version may give a field another type, so the version is the better reason.
	if found != expected && (found != 0 || err == nil) {
		return fmt.Errorf("%w: it has version %d, and this helper reads version %d", ErrDamaged, found, expected)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}
