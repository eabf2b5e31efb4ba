package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

// saveEvidence keeps what explains a failure. It carries on past errors, since the cluster may be broken.
func (s *Scenario) saveEvidence() {
	kubectl := func(args ...string) string {
		return orError(s.TryRun("kubectl", append([]string{"--request-timeout=20s"}, args...)...))
	}
	events := kubectl("events", "--namespace", s.Namespace)
	controller := kubectl("logs", "--namespace", InstallNamespace, "deployment/"+Release, "--all-pods", "--tail=5000")
	helpers, err := yaml.Marshal(s.Helpers())

	var nodes strings.Builder
	for _, node := range []string{ControlPlane, Untainted, NoSchedule, NoExecute} {
		fmt.Fprintf(&nodes, "%s:\n%s\n", node, orError(s.TrySh(node, `[[ ! -d $1 ]] || find "$1" -maxdepth 5 -ls | sed -n 1,500p`, s.Root)))
	}

	dir := s.RepoPath(filepath.Join(".cache", "e2e", s.Namespace))
	s.Must(os.MkdirAll(dir, 0o755))
	for name, text := range map[string]string{
		"events.txt":     events,
		"pv-events.txt":  kubectl("events", "--namespace", "default"),
		"controller.log": controller,
		"helpers.yaml":   orError(string(helpers), err),
		"objects.yaml":   kubectl("get", "pods,pvc,pv,storageclasses,nodes", "--namespace", s.Namespace, "--output=yaml"),
		"all-pods.txt":   kubectl("get", "pods", "--all-namespaces", "--output=wide"),
		"nodes.txt":      nodes.String(),
	} {
		s.Must(os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o644))
	}
	// A CI run keeps only its output.
	s.T.Logf("events:\n%s\nthe controller's log ends:\n%s\nmore is in %s", tail(events, 15), tail(controller, 10), dir)
}

func orError(text string, err error) string {
	if err != nil {
		return text + "\n" + err.Error()
	}
	return text
}

func tail(text string, count int) string {
	all := lines(text)
	return strings.Join(all[max(0, len(all)-count):], "\n")
}
