package task_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/anynode-storage/anynode/helperpod/task"
)

var request = task.Request{
	Version: task.Version,
	Bases:   []task.Base{{Path: "/mnt/$(HOME)/$$"}},
	Tasks:   []task.Task{{Create: &task.Create{Volume: "pv", Bases: []string{"/mnt/$(HOME)/$$"}, Dir: `\$`}}, {Scan: &task.Scan{}}},
}

func TestRequestSurvivesTheKubeletsExpansion(t *testing.T) {
	argument, err := request.Encode()
	if err != nil || strings.Contains(argument, "$") {
		t.Fatalf("got %s, %v", argument, err)
	}
	if got, err := task.DecodeRequest(argument); !reflect.DeepEqual(got, request) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRequestTooLongForAnArgumentIsRefused(t *testing.T) {
	long := task.Request{Bases: []task.Base{{Path: strings.Repeat("$", task.MaxRequestBytes/5)}}}
	if _, err := long.Encode(); err == nil {
		t.Error("it was encoded")
	}
}

func TestRequestThatIsNotWhollyUnderstoodIsRefused(t *testing.T) {
	for argument, want := range map[string]string{
		``:                        "read the request",
		`{"version":1} {}`:        "read the request",
		`{"version":2,"tasks":1}`: "same image",
		`{"version":1,"tasks":[{"delete":{"dryRun":true}}]}`:                              "dryRun",
		`{"version":1,"tasks":[{}]}`:                                                      "0 kinds",
		`{"version":1,"tasks":[{"scan":{},"delete":{}}]}`:                                 "2 kinds",
		`{"version":1,"tasks":[` + strings.Repeat(`{"scan":{}},`, task.MaxTasks) + `{}]}`: "the limit is 64",
	} {
		if _, err := task.DecodeRequest(argument); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", argument, err, want)
		}
	}
}

func FuzzRequest(f *testing.F) {
	argument, _ := request.Encode()
	f.Add(argument)
	f.Add(`{"version":1,"tasks":[{"resize":{"volume":"pv","bytes":1}},{"prune":{}},{"deleteForeign":{}}]}`)
	f.Fuzz(func(t *testing.T, argument string) {
		decoded, err := task.DecodeRequest(argument)
		if err != nil {
			return
		}
		first, err := decoded.Encode()
		if err != nil {
			return
		}
		again, err := task.DecodeRequest(first)
		if second, _ := again.Encode(); second != first {
			t.Errorf("%s came back as %s: %v", first, second, err)
		}
	})
}
