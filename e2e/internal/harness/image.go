package harness

import "slices"

// PackImage gives every node an image, such as "localhost/coredns:1.8.4", unless they have one of that name. It stays there.
// The bash script writes the image's files into its working directory, on the host. The arguments are its $1, $2 and so on.
func (s *Scenario) PackImage(image, script string, args ...string) {
	s.T.Helper()
	s.Run(s.RepoPath("e2e/cluster/pack"), slices.Concat([]string{image, "bash", "-euo", "pipefail", "-c", script, "-"}, args)...)
}
