package console

import (
	"context"
	"errors"

	"k8s.io/klog/v2"
)

// Logger is for code that the plugin shares with the controller. It shows errors as plain notes, and drops the rest.
func (c *Console) Logger() klog.Logger { return klog.New(errorNotes{c}) }

type errorNotes struct{ console *Console }

func (errorNotes) Init(klog.RuntimeInfo)            {}
func (errorNotes) Enabled(int) bool                 { return false }
func (errorNotes) Info(int, string, ...any)         {}
func (n errorNotes) WithValues(...any) klog.LogSink { return n }
func (n errorNotes) WithName(string) klog.LogSink   { return n }

func (n errorNotes) Error(err error, message string, _ ...any) {
	if err != nil && !errors.Is(err, context.Canceled) {
		n.console.Note("%s: %v", message, err)
	}
}
