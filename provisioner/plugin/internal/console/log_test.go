package console

import (
	"context"
	"errors"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestOfALogOnlyErrorsReachTheTerminal(t *testing.T) {
	var out strings.Builder
	c := Console{IOStreams: genericiooptions.IOStreams{Out: &out, ErrOut: &out}}
	log := c.Logger().WithValues("node", "a")
	log.Info("Cannot read the events of a helper pod")
	log.Error(context.Canceled, "Cannot read a response")
	log.Error(errors.New("forbidden"), "Cannot remove a helper pod")
	if want := "Cannot remove a helper pod: forbidden\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
