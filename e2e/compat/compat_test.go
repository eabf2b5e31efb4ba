//go:build release

// Package compat_test compares this checkout with the released commit. What that one offers must go on working.
package compat_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// trees returns the directories of the released commit's files and of this checkout's.
func trees(t *testing.T) (released, current string) {
	t.Helper()
	current, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return run(t, current, "e2e/compat/released"), current
}

// run returns what a program prints in a directory, without the space around it.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Stderr = dir, &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s in %s: %v\n%s%s", command, dir, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// expectAll fails for each released item that is missing now. Finding none in the release is a fault of the test.
func expectAll(t *testing.T, what string, released []string, exists func(string) bool) {
	t.Helper()
	if len(released) == 0 {
		t.Fatalf("found no %s in the release", what)
	}
	for _, item := range released {
		if !exists(item) {
			t.Errorf("the released %s is gone or has changed: %s", what, item)
		}
	}
}

// It is the one package that the manual offers to other programs.
func TestHelperpodHasNoIncompatibleChange(t *testing.T) {
	const helperpod = "github.com/anynode-storage/anynode/helperpod"
	released, current := trees(t)
	api := filepath.Join(t.TempDir(), "api")
	run(t, released, "apidiff", "-w", api, helperpod)
	if changes := run(t, current, "apidiff", "-incompatible", api, helperpod); changes != "" {
		t.Errorf("programs that import the release would no longer compile:\n%s", changes)
	}
}
