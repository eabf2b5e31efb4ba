package harness

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const commandTimeout = 5 * time.Minute

// TryRun runs a program on the host, such as kubectl or helm, and returns its
// standard output without the final newline. The error holds its standard error.
func (s *Scenario) TryRun(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(s.Ctx, commandTimeout)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSuffix(string(stdout), "\n"), err
}

// Run is TryRun for a program that must succeed.
func (s *Scenario) Run(program string, args ...string) string {
	s.T.Helper()
	out, err := s.TryRun(program, args...)
	s.Must(err)
	return out
}

// TrySh runs a bash script as root on a node. The arguments are its $1, $2 and so on.
func (s *Scenario) TrySh(node, script string, args ...string) (string, error) {
	command := append([]string{"exec", node, "bash", "-euo", "pipefail", "-c", script, "-"}, args...)
	return s.TryRun(os.Getenv("ANYNODE_ENGINE"), command...)
}

// Sh is TrySh for a script that must succeed.
func (s *Scenario) Sh(node, script string, args ...string) string {
	s.T.Helper()
	out, err := s.TrySh(node, script, args...)
	s.Must(err)
	return out
}

// RepoPath returns the full path of a file in the checkout.
func (s *Scenario) RepoPath(name string) string {
	s.T.Helper()
	return filepath.Join(filepath.Dir(s.Run("go", "env", "GOMOD")), name)
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
