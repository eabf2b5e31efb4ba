package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/state/share"
)

// shareLag is how long a share may keep the result of a node's own disks waiting. A helper takes 15 seconds to find that one hangs.
const shareLag = 30 * time.Second

var errShareLags = errors.New("its helper took far longer than that of the node's own disks; check the share's server")

// SkipShares has scans look at the nodes' own disks only.
func (s *Survey) SkipShares() { s.shareHosts = map[string]string{} }

// hostOf returns the node from which the share's volumes are measured, or "".
func (s *Survey) hostOf(pv *v1.PersistentVolume, at task.Location) string {
	if s.shareHosts[at.Disk.ID] == "" {
		if node, err := new(share.Hosts).Pick(pv, at.Base, s.Nodes); err == nil {
			s.shareHosts[at.Disk.ID] = node.Name
		}
	}
	return s.shareHosts[at.Disk.ID]
}

func (s *Survey) sharesToScan(node *v1.Node, all []task.Base) []task.Base {
	isScannedHere := func(disk task.Identity) bool { return s.shareHosts[disk.ID] == node.Name }
	return slices.DeleteFunc(all, func(base task.Base) bool {
		return s.shareHosts != nil && !slices.ContainsFunc(base.Known, isScannedHere)
	})
}

// scanBoth gives the shares a helper of their own, and returns one outcome for both. If that helper fails, its shares have a fault.
func scanBoth(ctx context.Context, runner Runner, node string, what task.Scan, own, shares []task.Base) (outcome dispatch.Outcome, err error) {
	scan := func(ctx context.Context, key string, bases []task.Base) (dispatch.Outcome, error) {
		all := func() []task.Base { return bases }
		return runner.Wait(ctx, dispatch.Job{Node: node, Key: key, Task: task.Task{Scan: &what}, Bases: bases, Others: all})
	}
	// A class that is not shared may have brought one along.
	shares = slices.DeleteFunc(shares, func(base task.Base) bool {
		return slices.ContainsFunc(own, func(other task.Base) bool { return other.Path == base.Path })
	})
	if len(own) == 0 || len(shares) == 0 {
		return scan(ctx, "scan", slices.Concat(own, shares))
	}

	forShares, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var ofShares dispatch.Outcome
	ended := make(chan error, 1)
	go func() {
		var err error
		ofShares, err = scan(forShares, "scan shares", shares)
		ended <- err
	}()
	if outcome, err = scan(ctx, "scan", own); err != nil {
		return outcome, err
	}
	if !what.Usage {
		defer time.AfterFunc(shareLag, func() { giveUp(errShareLags) }).Stop()
	}
	if err := <-ended; err != nil {
		ofShares.Disks = unanswered(shares, cmp.Or(context.Cause(forShares), err))
	}
	outcome.Volumes, outcome.Held = slices.Concat(outcome.Volumes, ofShares.Volumes), slices.Concat(outcome.Held, ofShares.Held)
	outcome.Disks = maps.Clone(outcome.Disks)
	maps.Copy(outcome.Disks, ofShares.Disks)
	return outcome, nil
}

func unanswered(shares []task.Base, cause error) map[string]task.Disk {
	disks := map[string]task.Disk{}
	for _, base := range shares {
		detail := fmt.Sprintf("the share %s does not answer: %v", base.Path, cause)
		disks[base.Path] = task.Disk{Shared: true, Fault: &task.Fault{Cause: task.Hung, Base: base.Path, Detail: detail}}
	}
	return disks
}

// withSharesOnce keeps one row of each share that several nodes have read. A node that could not read it keeps its own.
func withSharesOnce(rows []Disk) []Disk {
	shown := map[string]bool{}
	once := []Disk{}
	for _, row := range rows {
		if row.Shared && row.Bytes > 0 {
			if shown[row.shareID] {
				continue
			}
			shown[row.shareID], row.Node = true, share.AnyNode
		}
		once = append(once, row)
	}
	return once
}

// Unread returns the disks whose volumes the scans may have missed, or found in the wrong place. A share is read if any node has read it.
func Unread(scans []Scan) []Disk {
	rows := Disks(scans)
	var readShares []string
	for _, row := range rows {
		if row.Shared && row.Bytes > 0 {
			readShares = append(readShares, row.Paths...)
		}
	}
	rows = slices.DeleteFunc(rows, func(row Disk) bool {
		isReadElsewhere := row.Shared && row.Bytes == 0 && slices.Contains(readShares, row.Paths[0])
		isInPlace := row.Status != string(task.OtherDisk)
		return (row.IsRead() && isInPlace) || isReadElsewhere
	})
	// Two drives that have traded places may have the same verdict.
	return slices.CompactFunc(rows, func(a, b Disk) bool { return a.Node == b.Node && a.Verdict == b.Verdict })
}
