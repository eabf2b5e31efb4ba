package task_test

import (
	"path"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

func FuzzAcceptedDirStaysInTheBasePathAndOutOfTheLedger(f *testing.F) {
	for _, dir := range []string{"a/b", "", ".", "..", "a/../..", "/etc", "a//b", "a/", ".anynode/id", "a\x00", strings.Repeat("x", 256)} {
		f.Add(dir)
	}
	f.Fuzz(func(t *testing.T, dir string) {
		full := path.Join("/base", dir)
		safe := full == "/base/"+dir && !task.Overlap(full, "/base/"+task.LedgerDir) &&
			!strings.Contains(dir, "\x00") && len(path.Base(dir)) <= 255
		if task.CheckDir(dir) == nil && !safe {
			t.Errorf("%q was accepted", dir)
		}
	})
}

func TestOverlapGoesByWholeNames(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a", "/a/b"}: true, {"/", "/a"}: true, {"a", "a/b"}: true, {"/a", "/ab"}: false, {"a/b", "a/c"}: false,
	} {
		if task.Overlap(pair[0], pair[1]) != want || task.Overlap(pair[1], pair[0]) != want {
			t.Errorf("%q: want %v", pair, want)
		}
	}
}
