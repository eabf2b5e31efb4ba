package task_test

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// answerWith returns an answer to request that lists so many volumes.
func answerWith(volumes int) task.Answer {
	scan := task.Result{Done: true}
	for i := range volumes {
		scan.Volumes = append(scan.Volumes, task.Volume{Location: task.Location{Volume: fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i)))}})
	}
	create := task.Result{Done: true, Placement: &task.Placement{Disk: task.Identity{ID: "id"}}}
	return task.Answer{Version: task.Version, Results: []task.Result{create, scan}, Disks: make([]task.Disk, 1)}
}

func encode(t testing.TB, answer task.Answer) (message string, log []byte) {
	t.Helper()
	message, log, err := answer.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return message, log
}

func TestAnswerOfAnySizeArrivesBehindTheRuntimesText(t *testing.T) {
	for volumes, inLog := range map[int]bool{0: false, 10: false, 1000: true} {
		answer := answerWith(volumes)
		message, line := encode(t, answer)
		if len(message) > 4096 || task.AnswerIsInLog(message) != inLog {
			t.Errorf("%d volumes gave the message %q", volumes, message)
		}
		var log []byte
		if inLog {
			log = fmt.Appendf(nil, "a warning\n%s\n", line)
		}
		if got, err := request.DecodeAnswer("the runtime says: "+message, log); !reflect.DeepEqual(got, answer) {
			t.Errorf("%d volumes came back changed: %v", volumes, err)
		}
	}
}

func TestCutAnswerIsNoAnswer(t *testing.T) {
	message, _ := encode(t, answerWith(1))
	for end := range len(message) - 4 {
		if _, err := request.DecodeAnswer(message[:end], nil); err == nil {
			t.Fatalf("%q was accepted", message[:end])
		}
	}
	message, _ = encode(t, answerWith(1000))
	_, otherLog := encode(t, answerWith(999))
	if _, err := request.DecodeAnswer(message, otherLog); err == nil {
		t.Error("another answer's log was accepted")
	}
}

func TestAnswerThatDoesNotFitItsRequestIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*task.Answer){
		"version":            func(a *task.Answer) { a.Version++ },
		"missing result":     func(a *task.Answer) { a.Results = a.Results[:1] },
		"missing disk":       func(a *task.Answer) { a.Disks = nil },
		"no outcome":         func(a *task.Answer) { a.Results[1].Done = false },
		"both outcomes":      func(a *task.Answer) { a.Results[1].Faults = make([]task.Fault, 1) },
		"no placement":       func(a *task.Answer) { a.Results[0].Placement = nil },
		"base not offered":   func(a *task.Answer) { a.Results[0].Placement.Base = 1 },
		"negative base":      func(a *task.Answer) { a.Results[0].Placement.Base = -1 },
		"disk without an id": func(a *task.Answer) { a.Results[0].Placement.Disk.ID = "" },
	} {
		answer := answerWith(0)
		spoil(&answer)
		if _, err := request.DecodeAnswer(encode(t, answer)); err == nil {
			t.Errorf("%s: it was accepted", name)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	message, log := encode(f, answerWith(1))
	f.Add(message, log)
	f.Fuzz(func(t *testing.T, message string, log []byte) {
		// A fuzzer cannot guess a checksum, so the second message vouches for any log.
		for _, message := range []string{message, fmt.Sprintf("anynode-answer-in-log:%x", sha256.Sum256(log))} {
			answer, err := request.DecodeAnswer(message, log)
			if err == nil && (len(answer.Disks) != 1 || len(answer.Results) != 2 || answer.Results[0].Done && answer.Results[0].Placement.Base != 0) {
				t.Errorf("%+v was accepted", answer)
			}
		}
	})
}
