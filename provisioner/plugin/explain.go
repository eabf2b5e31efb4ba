package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// kinds has every spelling that kubectl takes.
var kinds = map[string]string{
	"po": explain.Pod, "pod": explain.Pod, "pods": explain.Pod,
	"pvc": explain.Claim, "persistentvolumeclaim": explain.Claim, "persistentvolumeclaims": explain.Claim,
	"pv": explain.Volume, "persistentvolume": explain.Volume, "persistentvolumes": explain.Volume,
	"vs": explain.Snapshot, "volumesnapshot": explain.Snapshot, "volumesnapshots": explain.Snapshot,
}

func (s *session) explainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain [pvc/NAME | pod/NAME | pv/NAME | volumesnapshot/NAME]",
		Short: "Say why something is stuck, and print the fix",
		Long: `Say why a pod, a claim, a PV or a snapshot is stuck, and print the fix. It only reads.

With no argument it covers all that is stuck in the namespace, grouped by cause.`,
		Example:           "  kubectl anynode explain pod/db-0\n  kubectl anynode explain -A",
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: s.completeTarget,
		RunE:              s.explain,
	}
	s.addAllNamespaces(command)
	s.addOutput(command)
	return command
}

func (s *session) explain(command *cobra.Command, args []string) error {
	target, err := parseTarget(args)
	if err != nil {
		return err
	}
	if target != nil && s.allNamespaces {
		return errors.New("a name cannot be looked up in all namespaces; give its namespace with -n")
	}
	if err := s.connect(); err != nil {
		return err
	}
	_, end := s.Progress("Reading the cluster", 1)
	report, err := s.report(command.Context(), target, clusterFlags(command))
	end()
	if err != nil {
		return err
	}
	if err := s.Show(report, func() { s.printReport(report) }); err != nil {
		return err
	}
	if report.HasProblem() {
		return errProblem
	}
	return nil
}

// parseTarget takes "pod/NAME" and "pod NAME". No arguments are no target.
func parseTarget(args []string) (*kubectl.Target, error) {
	if len(args) == 0 {
		return nil, nil
	}
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if kind = kinds[strings.ToLower(kind)]; kind == "" || name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q must be pod/NAME, pvc/NAME, pv/NAME or volumesnapshot/NAME; with no argument, workloads are covered too", strings.Join(args, " "))
	}
	return &kubectl.Target{Kind: kind, Name: name}, nil
}

func (s *session) report(ctx context.Context, target *kubectl.Target, flags kubectl.Flags) (explain.Report, error) {
	namespace := s.scope()
	if target != nil && target.Kind == explain.Volume {
		// If it cannot be read, the view says why.
		pv, err := s.client.CoreV1().PersistentVolumes().Get(ctx, target.Name, metav1.GetOptions{})
		if err == nil && pv.Spec.ClaimRef != nil {
			namespace = pv.Spec.ClaimRef.Namespace
		}
	} else if target != nil {
		target.Namespace = namespace
	}
	taken, err := view.Read(ctx, s.client, namespace, s.installNamespace)
	asksAboutSnapshot := target != nil && target.Kind == explain.Snapshot
	if err == nil && (asksAboutSnapshot || taken.SpeaksOfSnapshots()) {
		err = taken.ReadSnapshots(ctx, s.snapshots)
	}
	switch {
	case err != nil:
		return explain.Report{}, err
	case target != nil:
		return explain.One(taken, *target, flags)
	case !taken.Saw(view.Pods) && !taken.Saw(view.Claims):
		return explain.Report{}, errors.New("you may list neither pods nor claims here; name a namespace of yours with -n")
	}
	return explain.All(taken, flags), nil
}
