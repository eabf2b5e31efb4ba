package errcode

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

func faults(causes ...task.Cause) error {
	failure := &dispatch.FaultError{}
	for _, cause := range causes {
		failure.Faults = append(failure.Faults, task.Fault{Cause: cause, Detail: "a detail"})
	}
	return failure
}

func TestCodesSurviveAsText(t *testing.T) {
	for want, err := range map[string]error{
		"[NoRoom Hung]":  faults(task.NoRoom, task.Hung, task.NoRoom),
		"[NoRoom]":       &dispatch.FaultError{Faults: []task.Fault{{Cause: task.NoRoom, Remedy: "in other words"}, {Cause: "a] [b"}}},
		"[NodeDown]":     WrongNode.Wrap(&helperpod.TaintError{NodeDown: true}),
		"[WrongNode]":    WrongNode.Wrap(errors.New("[Hung] a user wrote; mount the disk again")),
		"[NodeGone]":     volume.ErrNoNode,
		"[APIError]":     apierrors.NewBadRequest("no"),
		"[StillClaimed]": StillClaimed.Errorf("claim %s", "c"),
		"[Other]":        errors.New("something new"),
	} {
		labelled := Labelled(fmt.Errorf("on node a: %w", err))
		for _, before := range []string{"", `(combined from similar events): failed to provision volume with StorageClass "c": `} {
			codes, words := Read(before + labelled.Error())
			if fmt.Sprint(codes) != want || words != "on node a: "+err.Error() || !errors.Is(labelled, err) {
				t.Errorf("%q gave %s and %q, want %s", before+labelled.Error(), codes, words, want)
			}
		}
	}
}

func TestMessageWithoutALabelHasNoKnownCause(t *testing.T) {
	if codes, words := Read("a user wrote [NoRoom] here"); !slices.Equal(codes, []Code{Other}) || words != "a user wrote [NoRoom] here" {
		t.Errorf("read %v and %q", codes, words)
	}
}

func TestTroubleshootingPageHasEachCode(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	page := read("../../../docs/how-to/troubleshooting.md")
	for _, pattern := range []string{"errcode.go", "../../../helperpod/task/*.go"} {
		files, _ := filepath.Glob(pattern)
		var codes [][]string
		for _, file := range files {
			codes = append(codes, regexp.MustCompile(`(?:Code|Cause) = "(\w+)"`).FindAllStringSubmatch(read(file), -1)...)
		}
		if len(codes) == 0 {
			t.Errorf("%s has no code", pattern)
		}
		for _, code := range codes {
			if !strings.Contains(page, "`"+code[1]+"`") {
				t.Errorf("the page lacks %s", code[1])
			}
		}
	}
}
