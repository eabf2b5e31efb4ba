//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// moving is a volume with a reservation on another node.
type moving struct {
	from, to       node
	source, target task.Held
}

func beginMove(from, to node, name string, files, size int) (*moving, error) {
	attempt := task.Attempt{Job: name, Number: 1}
	source, err := from.filled(name, files, size)
	if err != nil {
		return nil, err
	}
	target, err := to.create(&cost{}, name, func(c *task.Create) { c.Reserve = &task.Reserve{Attempt: attempt} })
	return &moving{from: from, to: to, source: task.Held{Location: source, Attempt: attempt}, target: task.Held{Location: target, Attempt: attempt}}, err
}

// pass goes over TLS on the loopback address.
func (m *moving) pass() (sending, receiving cost, _ error) {
	key, session := task.KeyVariable+"="+rand.Text()+rand.Text(), rand.Text()
	helpers, ctx := errgroup.WithContext(context.Background())
	helpers.Go(func() error {
		_, err := m.to.do(ctx, &receiving, task.Task{Copy: &task.Copy{To: &m.target, Peer: &task.Peer{Session: session}}}, key)
		return err
	})
	helpers.Go(func() error {
		peer := &task.Peer{Session: session, Address: "127.0.0.1"}
		_, err := m.from.do(ctx, &sending, task.Task{Copy: &task.Copy{From: &task.Source{Volume: &m.source}, Peer: peer}}, key)
		return err
	})
	err := helpers.Wait()
	return sending, receiving, err
}

// measurePasses times the first copy of one large file, and then a pass after ten of its blocks have changed.
func measurePasses(from, to node, mebibytes int) error {
	m, err := beginMove(from, to, "large", 1, mebibytes<<20)
	if err != nil {
		return err
	}
	fmt.Printf("\nA move of one file of %d MiB\n\n| | Seconds | Sender's processor time | Receiver's |\n|---|---|---|---|\n", mebibytes)
	for _, name := range []string{"First pass", "Next pass"} {
		if err := errors.Join(changeBlocks(from.pathOf(m.source.Location)+"/0/0", int64(mebibytes)<<20), from.sync(&cost{})); err != nil {
			return err
		}
		sending, receiving, err := m.pass()
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %.2f | %.2f | %.2f |\n", name, receiving.wall.Seconds(), sending.cpu.Seconds(), receiving.cpu.Seconds())
	}
	return nil
}

func changeBlocks(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for i := int64(0); i < 10 && err == nil; i++ {
		_, err = file.WriteAt([]byte(rand.Text()), i*size/10)
	}
	return errors.Join(err, file.Close())
}
