package plugin

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anynode-storage/anynode/provisioner/internal/period"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

// addKubectlFlags keeps all but a few out of each command's help, and returns the command that lists them.
func (s *session) addKubectlFlags(root *cobra.Command) *cobra.Command {
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	s.kube.AddFlags(flags)
	usage := flags.FlagUsages()
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"namespace", "context", "kubeconfig"}, flag.Name)
	})
	root.PersistentFlags().AddFlagSet(flags)
	completeFlag(root, "namespace", s.completeFrom(namespaceNames))
	completeFlag(root, "context", s.completeContext)
	return &cobra.Command{
		Use: "options", Short: "List the flags that every command shares with kubectl", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Fprint(s.Out, usage) },
	}
}

// clusterFlags are the given flags that a printed command needs to reach the same cluster. No credential is among them.
func clusterFlags(command *cobra.Command) kubectl.Flags {
	return kubectl.Flags{
		Kubectl: givenFlags(command, "kubeconfig", "context", "cluster", "user", "server"),
		Plugin:  givenFlags(command, "install-namespace"),
	}
}

// givenFlags returns those of the flags that were typed, as --name=value.
func givenFlags(command *cobra.Command, names ...string) []string {
	var given []string
	for _, name := range names {
		if flag := command.Flag(name); flag.Changed {
			given = append(given, "--"+name+"="+flag.Value.String())
		}
	}
	return given
}

func (s *session) addOutput(command *cobra.Command) {
	command.Flags().VarP(&s.Format, "output", "o", "One of json, yaml and wide.")
	formats := []string{string(console.JSON), string(console.YAML), string(console.Wide)}
	completeFlag(command, "output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

func (s *session) addAllNamespaces(command *cobra.Command) {
	command.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Cover every namespace.")
}

func (s *session) addTimeout(command *cobra.Command) {
	period.Var(command.Flags(), &s.timeout, "timeout", 0,
		"How long to wait for each node. By default, a helper's time to start and 1m more, or 30m more to measure or remove volumes.")
}

func (s *session) addNodes(command *cobra.Command) {
	command.Flags().StringSliceVar(&s.nodes, "node", nil, "Look only on this `NODE`.")
	completeFlag(command, "node", s.completeFrom(nodeNames))
}

func (s *session) addPaths(command *cobra.Command) {
	command.Flags().StringArrayVar(&s.paths, "paths", nil, "Base paths to look at beside those of the classes and PVs, as `PATH,...`.")
}

// addPick adds the flags that help to find one directory.
func (s *session) addPick(command *cobra.Command) {
	s.addPaths(command)
	s.addNodes(command)
	s.addTimeout(command)
	command.ValidArgsFunction = cobra.NoFileCompletions
}

func (s *session) addConsent(command *cobra.Command) {
	command.Flags().BoolVar(&s.dryRun, "dry-run", false, "Show what would be lost, and change nothing.")
	command.Flags().BoolVarP(&s.yes, "yes", "y", false, "Do not ask.")
}

// consent asks whether to go on with what has just been shown.
func (s *session) consent(command *cobra.Command, question string) (given bool, err error) {
	if s.dryRun {
		s.Line(console.Plain, "This is a dry run: nothing was changed.")
		return false, nil
	}
	if !s.yes {
		err = s.Confirm(command.Context(), question)
	}
	return err == nil, err
}
