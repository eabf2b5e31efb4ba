// Package plugin is the command line of `kubectl anynode`.
package plugin

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
)

const (
	exitProblem = 1
	exitError   = 2

	about = `Say why a pod or a claim is stuck, and show what is on the nodes' disks.

The exit status is 0 if all is well, 1 if a problem was found, and 2 if the
command failed or was refused. "kubectl anynode options" lists kubectl's flags.`
)

// errProblem ends a command that has printed a problem.
var errProblem = errors.New("a problem was found")

// Run runs the plugin with these arguments, and returns its exit status.
func Run(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	s := &session{Console: console.Console{IOStreams: streams}, kube: genericclioptions.NewConfigFlags(true)}
	root := s.rootCommand(version)
	root.SetArgs(append([]string{}, args...)) // For nil, cobra would read os.Args.
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	err := root.ExecuteContext(klog.NewContext(ctx, s.Logger()))
	s.removeHelpers()
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errProblem):
		return exitProblem
	case ctx.Err() != nil:
		s.Note("error: interrupted")
	default:
		s.Note("error: %v", err)
	}
	return exitError
}

func (s *session) rootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-anynode",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl anynode"},
		Long:          about,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see: %s --help", err, command.CommandPath())
	})
	root.AddCommand(s.explainCommand(), s.volumesCommand(), s.disksCommand(), s.checkCommand(),
		s.orphansCommand(), s.adoptCommand(), s.purgeCommand(), s.releaseCommand(), s.undeleteCommand(), s.addKubectlFlags(root))
	root.AddCommand(s.moveCommand(), s.evacuateCommand(), s.movesCommand(), s.importCommand())
	root.AddCommand(s.rollbackCommand(), s.snapshotsCommand())
	root.PersistentFlags().StringVar(&s.installNamespace, "install-namespace", "", "Where anynode is installed. By default it is looked for everywhere.")
	completeFlag(root, "install-namespace", s.completeFrom(namespaceNames))
	return root
}
