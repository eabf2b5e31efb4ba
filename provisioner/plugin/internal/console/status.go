package console

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// Redraw replaces the unfinished last line of a terminal, and prints nothing elsewhere. Empty text removes that line.
func (c *Console) Redraw(text string) {
	if printers.IsTerminal(c.ErrOut) {
		fmt.Fprint(c.ErrOut, "\r\x1b[K"+printable(text))
	}
}

// Copying draws a copy's progress, with its rate and the time left once those are known.
func Copying(p journal.Progress) string {
	if p.Total == 0 {
		return ""
	}
	text := fmt.Sprintf("%s %s of %s", Bar(p.Total, p.Done, 0), Bytes(p.Done), Bytes(p.Total))
	if left := p.Left(); left >= time.Second {
		text += fmt.Sprintf(", %s/s, %s left", Bytes(p.Rate), duration.HumanDuration(left))
	}
	return text
}
