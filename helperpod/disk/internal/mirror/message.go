//go:build linux

// Package mirror makes one tree equal to another, with all that its files carry. A sender walks
// the source, and tells a receiver what to change: by calls on one node, or over connections.
//
// The source belongs to its users, who may change it during a pass, so every file is pinned by a
// descriptor before it is looked at. The target must be closed to them. Neither side keeps a list
// of all files, and the receiver takes nothing from the sender on trust.
package mirror

import (
	"errors"
	"fmt"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const (
	// blockSize is the least that is sent of a file that has changed.
	blockSize = 32 << 10
	// chunkSize is the most of a file that one request is about.
	chunkSize = 1 << 20
	// partSize is how much of a large file a worker takes at a time.
	partSize = 8 << 20
	// batchSize is the most names in one request or reply.
	batchSize = 512
)

var (
	// ErrInterrupted says that the other end has gone, or the connection has broken.
	ErrInterrupted = errors.New("the connection to the other helper broke")
	// ErrProtocol says that the other end sent something that no helper of this release would.
	ErrProtocol = errors.New("the other helper broke the protocol")
)

// request is one step for the receiver, in the directory that its stream is in. One field is set.
type request struct {
	// Begin asks for the key of the sums.
	Begin bool
	// Visit goes to a directory that exists, and Enter to a subdirectory, which it makes if need be.
	// Their reply lists the directory. Prune removes the names that the source lacks, and lists on.
	Visit *visit
	Enter *enter
	Prune *prune
	// MakeDir makes a subdirectory for another stream to visit. Its reply is empty.
	MakeDir *string
	// Leave gives the directory its metadata, and undoes an Enter.
	Leave *metadata

	// Offer asks what the receiver has of some files.
	Offer []offer
	// Open begins a file. Up to its Close, Compare asks for the sums of its blocks, and Write and Punch change it.
	Open    *open
	Compare *span
	Write   *write
	Punch   *span
	Close   bool
	// Split asks for a ticket, with which other streams Join the open file to work on other parts of it.
	// They Close it before the stream that has opened it does.
	Split bool
	Join  int

	// Wait has an empty reply, which shows that all before it has succeeded.
	Wait bool
	// Finish ends the pass, once every stream has had the reply to a Wait. Its reply is empty.
	Finish *finish

	// share has the open file take the blocks of this descriptor. It cannot cross a connection.
	share *int
}

type visit struct {
	// Path leads from the top of the tree.
	Path []string
}

type enter struct {
	Name string
	// New says that the parent was empty, so that no listing is needed, and no reply is sent.
	New bool
}

type prune struct {
	Gone []string
}

type offer struct {
	Name  string
	Stamp stamp
}

type open struct {
	Name     string
	Metadata metadata
	Size     int64
	// Device and Target are those of a device node and of a symlink.
	Device uint64
	Target string
	// Keep says to change the file that is there, rather than replace it.
	Keep bool
	// Stamp is set if the file may be remembered as verified.
	Stamp *stamp
	// Links is set if the file has several names. Only then does Open have a reply.
	Links *tree.ID
	Names uint64
}

type span struct {
	Offset, Length int64
}

type write struct {
	Span span
	// Sums, if set, are what the blocks of the span must read back as.
	Sums []sum
	// data follows the request on a connection.
	data []byte
	// source, in place of data, is a descriptor to take the span from. It cannot cross a connection.
	source *int
}

type finish struct {
	Top    metadata
	Copied task.Copied
}

type reply struct {
	// Names are a part of a directory's listing. More says that a Prune must follow, even an empty one.
	Names []string
	More  bool
	// Files answer an Offer, an Open and a share, and Sums a Compare.
	Files []have
	Sums  []sum
	// Key answers a Begin, and Ticket a Split.
	Key    sumKey
	Ticket int
}

// have is what the receiver has of a file.
type have struct {
	// Equal: there is nothing to send, and no file is open.
	Equal bool
	// Usable: there is a file to compare with.
	Usable bool
	// Sum is that of a whole file of at most one block, and of the offered size.
	Sum *sum
}

// checkName fails for all that is not one name in a directory.
func checkName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > task.MaxNameBytes || strings.ContainsAny(name, "/\x00") {
		return violation("%.300q is not the name of a file", name)
	}
	return nil
}

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}
