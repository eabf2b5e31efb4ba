//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// settleTime lets the last files age, so that the first pass remembers them all.
const settleTime = 3 * time.Second

// measureMemory does two passes of a move, and then removes the copy.
// The second pass holds what the first has verified.
func measureMemory(from, to node, files int) error {
	m, err := beginMove(from, to, "moved", files, 0)
	if err != nil {
		return err
	}
	time.Sleep(settleTime)
	fmt.Printf("\nPeak resident MiB, with %d empty files\n\n| | Sender | Receiver | Seconds |\n|---|---|---|---|\n", files)
	for _, name := range []string{"First pass", "Next pass"} {
		sending, receiving, err := m.pass()
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %d | %d | %.1f |\n", name, sending.peakKiB>>10, receiving.peakKiB>>10, receiving.wall.Seconds())
	}
	var removing cost
	_, err = to.do(context.Background(), &removing, task.Task{Discard: &m.target})
	fmt.Printf("| Removing the copy | | %d | %.1f |\n", removing.peakKiB>>10, removing.wall.Seconds())
	return err
}
