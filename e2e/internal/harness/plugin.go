package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Output is what a shell command did.
type Output struct {
	Stdout, Stderr string
	Status         int
}

// Finding is a finding of `kubectl anynode explain`.
type Finding struct {
	Cause, Summary string
	Problem        bool
	Affects        []struct{ Kind, Name string }
	Nodes, Details []string
	Fix            []struct{ Text, Command string }
}

var pluginBuild struct {
	sync.Once
	dir string
	err error
}

// Paste runs a script in a POSIX shell on the host, with this checkout's plugin on PATH.
func (s *Scenario) Paste(script, input string, args ...string) Output {
	s.T.Helper()
	pluginBuild.Do(func() {
		pluginBuild.dir = s.RepoPath("bin/e2e")
		_, pluginBuild.err = s.TryRun("go", "build", "-ldflags=-s -w", "-o", pluginBuild.dir+"/", s.RepoPath("cmd/kubectl-anynode"))
	})
	s.Must(pluginBuild.err)
	var stdout, stderr bytes.Buffer
	ctx, cancel := context.WithTimeout(s.Ctx, commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "sh", slices.Concat([]string{"-ec", script, "-"}, args)...)
	// A child that outlives the killed shell would hold its output open.
	command.WaitDelay = 10 * time.Second
	command.Env = append(os.Environ(), "PATH="+pluginBuild.dir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := command.Run(); !errors.As(err, new(*exec.ExitError)) {
		s.Must(err)
	}
	return Output{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Plugin runs `kubectl anynode` in the scenario's namespace, with nothing to read.
func (s *Scenario) Plugin(args ...string) Output {
	s.T.Helper()
	return s.Paste(`kubectl anynode "$@"`, "", append(args, "-n", s.Namespace)...)
}

// ExpectPlugin runs the plugin, which must end with this status and print all the texts.
func (s *Scenario) ExpectPlugin(status int, args []string, texts ...string) Output {
	s.T.Helper()
	out := s.Plugin(args...)
	if out.Status != status || !hasAll(out.Stdout+out.Stderr, texts) {
		s.T.Fatalf("kubectl anynode %s: want status %d and %q, got status %d and:\n%s%s", args, status, texts, out.Status, out.Stdout, out.Stderr)
	}
	return out
}

// PluginJSON decodes what the plugin prints. It may find problems, which may be another scenario's.
func (s *Scenario) PluginJSON(into any, args ...string) {
	s.T.Helper()
	out := s.Plugin(append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(out.Stdout), into); err != nil {
		s.T.Fatalf("kubectl anynode %s: %v: %s", args, err, out.Stderr)
	}
}

// Expectation is a cause that explain must give for an object such as "pod/web", with texts that its finding must have.
// A name that ends in "-" is a prefix.
type Expectation struct {
	Object, Cause string
	Texts         []string
}

// Expect is short for an Expectation.
func Expect(object, cause string, texts ...string) Expectation {
	return Expectation{object, cause, texts}
}

func (e Expectation) isMetBy(f Finding) bool {
	affected := slices.ContainsFunc(f.Affects, func(a struct{ Kind, Name string }) bool {
		name := a.Kind + "/" + a.Name
		return name == e.Object || strings.HasSuffix(e.Object, "-") && strings.HasPrefix(name, e.Object)
	})
	return affected && f.Cause == e.Cause && hasAll(fmt.Sprint(f), e.Texts)
}

// AwaitFindings waits until one run of explain in the namespace meets all the expectations, and returns each one's finding.
func (s *Scenario) AwaitFindings(expected ...Expectation) []Finding {
	s.T.Helper()
	found := make([]Finding, len(expected))
	s.Await("explain to give each cause", func() error {
		var report struct{ Findings []Finding }
		s.PluginJSON(&report, "explain")
		for i, e := range expected {
			n := slices.IndexFunc(report.Findings, e.isMetBy)
			if n < 0 {
				return fmt.Errorf("no %v in %+v", e, report.Findings)
			}
			found[i] = report.Findings[n]
		}
		return nil
	})
	return found
}

// ApplyFix pastes the commands of the findings into a shell.
func (s *Scenario) ApplyFix(findings ...Finding) {
	s.T.Helper()
	var script []string
	for _, f := range findings {
		for _, step := range f.Fix {
			if !slices.Contains(script, step.Command) {
				script = append(script, step.Command)
			}
		}
	}
	if out := s.Paste(strings.Join(script, "\n"), ""); out.Status != 0 {
		s.T.Fatalf("the fix failed:\n%s\n%s%s", strings.Join(script, "\n"), out.Stdout, out.Stderr)
	}
}

// Apply applies YAML in the scenario's namespace.
func (s *Scenario) Apply(manifest string, flags ...string) {
	s.T.Helper()
	if out := s.Paste(`kubectl apply -f - -n "$@"`, manifest, append([]string{s.Namespace}, flags...)...); out.Status != 0 {
		s.T.Fatalf("apply: %s", out.Stderr)
	}
}

func hasAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}
