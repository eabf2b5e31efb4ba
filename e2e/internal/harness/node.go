package harness

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Nodes lists the cluster's nodes.
func (s *Scenario) Nodes() []corev1.Node {
	s.T.Helper()
	nodes, err := s.Client.CoreV1().Nodes().List(s.Ctx, metav1.ListOptions{})
	s.Must(err)
	return nodes.Items
}

// GetNode reads a node.
func (s *Scenario) GetNode(name string) *corev1.Node {
	s.T.Helper()
	node, err := s.Client.CoreV1().Nodes().Get(s.Ctx, name, metav1.GetOptions{})
	s.Must(err)
	return node
}

// Exists says whether anything is at a path on a node.
func (s *Scenario) Exists(node, path string) bool {
	s.T.Helper()
	return s.Sh(node, `if [[ -e $1 || -L $1 ]]; then echo yes; fi`, path) == "yes"
}

// ReadFile returns a file on a node, without its final newline.
func (s *Scenario) ReadFile(node, path string) string {
	s.T.Helper()
	return s.Sh(node, `cat "$1"`, path)
}

// WriteFile writes one line to a file on a node, and makes the directories above it.
func (s *Scenario) WriteFile(node, path, line string) {
	s.T.Helper()
	s.Sh(node, `mkdir -p "${1%/*}" && echo "$2" >"$1"`, path, line)
}

// listTree prints what is below $1, except what stays in a base path for good:
// lost+found, and the ledger with its own files and folders. What is in those folders is printed,
// but for the empty files that shut out the late helpers of a job.
const listTree = `[[ ! -d $1 ]] || find "$1" -mindepth 1 ! -name lost+found ! -regex '.*/\.anynode\(/[^/]*\)?' ! -path '*/.anynode/ended/*' -printf '%P\n'`

// Tree lists what is below a directory on a node, as sorted relative paths. A
// base path that holds no volume, record or trash has an empty tree, as has a missing one.
func (s *Scenario) Tree(node, dir string) []string {
	s.T.Helper()
	return slices.Sorted(slices.Values(s.list(node, listTree, dir)))
}

// list repeats the script until it succeeds, since find fails when a helper removes a directory under it.
func (s *Scenario) list(node, script string, args ...string) (listed []string) {
	s.T.Helper()
	s.Await("a whole listing on "+node, func() error {
		out, err := s.TrySh(node, script, args...)
		listed = lines(out)
		return err
	})
	return listed
}

// AwaitTree waits until the Tree of a directory is as wanted, such as what it was before.
func (s *Scenario) AwaitTree(node, dir string, want []string) {
	s.T.Helper()
	s.Await(fmt.Sprintf("%s on %s to hold %q", dir, node, want), func() error {
		if got := s.Tree(node, dir); !slices.Equal(got, want) {
			return fmt.Errorf("%q", got)
		}
		return nil
	})
}
