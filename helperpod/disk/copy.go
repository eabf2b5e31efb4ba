//go:build linux

package disk

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/instant"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/mirror"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/peer"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const (
	// dialPatience leaves time for a network plugin to learn of two new pods.
	dialPatience = 20 * time.Second
	// acceptPatience outlasts the start of a sender, and a change of leader.
	acceptPatience = 10 * time.Minute
)

// copy does this helper's part of a pass.
func (n *node) copy(c *task.Copy) task.Result {
	var copied task.Copied
	var err error
	switch {
	case c.From != nil && c.To != nil && c.Peer == nil:
		copied, err = n.fill(c, func(t *target) (task.Copied, error) { return n.copyHere(c, t) })
	case c.From == nil && c.To != nil && c.Peer != nil:
		copied, err = n.fill(c, func(t *target) (task.Copied, error) { return n.receive(c, t) })
	case c.From != nil && c.To == nil && c.Peer != nil:
		copied, err = n.read(c, func(s *mirror.Sender, _ *source) error { return n.send(c, s) })
	default:
		err = refuse(task.Invalid, "a copy needs two of source, target and peer")
	}
	if err != nil {
		return result(baseOf(c), err)
	}
	return task.Result{Done: true, Copied: copied}
}

func (n *node) copyHere(c *task.Copy, t *target) (task.Copied, error) {
	return n.read(c, func(sender *mirror.Sender, s *source) error {
		if err := s.checkDoesNotHold(t.volume); err != nil {
			return err
		}
		// What a job copies replaces its source, so it is verified. A clone leaves its source in place.
		sender.Verify = c.To.Attempt.Job != ""
		if err := t.begin(); err != nil {
			return err
		}
		return sender.CopyTo(&t.receiver)
	})
}

func (n *node) receive(c *task.Copy, t *target) (task.Copied, error) {
	conns, err := n.connect(*c.Peer)
	if err != nil {
		return task.Copied{}, err
	}
	if err := t.begin(); err != nil {
		for _, conn := range conns {
			_ = conn.Close()
		}
		return task.Copied{}, err
	}
	return t.receiver.Serve(conns)
}

func (n *node) send(c *task.Copy, sender *mirror.Sender) error {
	conns, err := n.connect(*c.Peer)
	if err != nil {
		return err
	}
	return sender.SendTo(conns)
}

// read opens the source, and has pass send it while the node is unlocked.
func (n *node) read(c *task.Copy, pass func(*mirror.Sender, *source) error) (task.Copied, error) {
	s, err := n.openSource(c.From)
	if err != nil {
		return task.Copied{}, err
	}
	defer s.dir.Close()
	n.unlock()
	sender := &mirror.Sender{Source: s.dir, Partial: !c.Final, BytesPerSecond: c.BytesPerSecond, Confirm: func() error { return n.checkStayed(s) }}
	if c.Final {
		err = s.checkFenced(c.From)
	} else {
		sender.Settled, err = mirror.Settle(s.dir)
	}
	if err == nil && c.Final && s.mustHoldStill(c.From) {
		err = confirmUnchanged(sender, s, c.From.InUse)
	}
	if err != nil {
		return task.Copied{}, err
	}
	defer n.logProgress(sender)()
	err = pass(sender, s)
	return sender.Copied(), err
}

// mustHoldStill holds for the source of a clone or an import. That of a move is fenced, and no pod can reach a snapshot.
func (s *source) mustHoldStill(from *task.Source) bool {
	isWithinReach := s.volume == nil || s.volume.Kind == ""
	return isWithinReach && !from.MayChange
}

// confirmUnchanged has the pass count only if it is of one instant.
func confirmUnchanged(sender *mirror.Sender, s *source, isInUse bool) error {
	settled, err := mirror.Settle(s.dir)
	if err != nil {
		return err
	}
	proof, checkStayed := &instant.Proof{Tree: s.dir, Settled: settled, ByContent: isInUse && settled.IsZero()}, sender.Confirm
	sender.Confirm = func() error {
		if err := checkStayed(); err != nil {
			return err
		}
		if holds, err := proof.Holds(); holds || err != nil {
			return err
		}
		return errChanged(s)
	}
	return proof.Begin()
}

func (n *node) logProgress(sender *mirror.Sender) (stop func()) {
	stopped := make(chan struct{})
	var logging sync.WaitGroup
	if n.options.Log != nil {
		logging.Go(func() {
			for ticks := time.Tick(task.ProgressEvery); ; {
				_, _ = fmt.Fprintln(n.options.Log, sender.Copied().LogLine())
				select {
				case <-ticks:
				case <-stopped:
					return
				}
			}
		})
	}
	return func() { close(stopped); logging.Wait() }
}

// connect dials if the peer has an address, and otherwise waits to be dialled.
func (n *node) connect(p task.Peer) ([]io.ReadWriteCloser, error) {
	if n.options.Connect != nil {
		conns, err := n.options.Connect(p)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", peer.ErrUnreachable, err)
		}
		return conns, nil
	}
	keys, address := peer.Keys{Secret: n.options.CopyKey, Session: p.Session}, net.JoinHostPort(p.Address, strconv.Itoa(task.CopyPort))
	if p.Address != "" {
		ctx, cancel := context.WithTimeout(context.Background(), dialPatience)
		defer cancel()
		return peer.Dial(ctx, address, keys)
	}
	listener, err := peer.Listen(address)
	if err != nil {
		return nil, refuse(task.Unreachable, "%v", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), acceptPatience)
	defer cancel()
	return peer.Accept(ctx, listener, keys)
}

// baseOf is the base path that a fault is put down to, unless it names another.
func baseOf(c *task.Copy) string {
	if c.To != nil {
		return c.To.Base
	} else if c.From != nil && c.From.Volume != nil {
		return c.From.Volume.Base
	}
	return ""
}
