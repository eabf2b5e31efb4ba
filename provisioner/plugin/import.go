package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

type importFlags struct {
	class, to string
	size      sizeFlag
	wait      bool
}

// sizeFlag keeps what was typed for messages, since parsing caps a huge size and rewrites others.
type sizeFlag struct {
	resource.QuantityValue
	typed string
}

func (f *sizeFlag) Set(typed string) error {
	f.typed = typed
	return f.QuantityValue.Set(typed)
}

func (s *session) importCommand() *cobra.Command {
	var flags importFlags
	command := &cobra.Command{
		Use:   "import NODE:DIRECTORY CLAIM",
		Short: "Copy a directory of a node into a new claim",
		Long: `Copy a directory of a node into a new claim. The original is only read.

Stop whatever writes to the directory first: later changes are not copied.
To cancel an import, delete its claim.`,
		Example:           "  kubectl anynode import worker-3:/srv/legacy data-db-0 --size 20Gi -n shop",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			return s.importDirectory(command, args[0], args[1], flags)
		},
	}
	command.Flags().StringVar(&flags.class, "class", "", "`NAME` of the claim's StorageClass, if anynode has several.")
	command.Flags().StringVar(&flags.to, "to", "", "The `NODE` that gets the claim. By default, the directory's own.")
	command.Flags().Var(&flags.size, "size", "The claim's `SIZE`. By default, what the directory holds and a quarter more, rounded up to a whole Gi.")
	command.Flags().BoolVar(&flags.wait, "wait", true, "Follow the copy to its end. It goes on without this command.")
	completeFlag(command, "class", s.completeFrom(classNames))
	completeFlag(command, "to", s.completeFrom(nodeNames))
	s.addConsent(command)
	command.Flag("dry-run").Usage = "Show the plan, and change nothing."
	s.addTimeout(command)
	return command
}

func (s *session) importDirectory(command *cobra.Command, source, claimName string, flags importFlags) error {
	ctx := command.Context()
	node, directory, isPair := strings.Cut(strings.TrimPrefix(source, "node/"), ":")
	if !isPair || node == "" || directory == "" {
		return fmt.Errorf("%q must be a node and its directory, such as worker-3:/srv/legacy", source)
	}
	if flags.size.Cmp(volume.MaxSize()) > 0 {
		return fmt.Errorf("--size %s is above the limit of %s, so ask for less", flags.size.typed, new(volume.MaxSize()))
	}
	found, err := s.survey(ctx)
	if err != nil {
		return err
	}
	cluster, err := moving.New(s.client, found.Install)
	if err != nil {
		return err
	}
	job := move.Import{
		Namespace: s.namespace, Claim: strings.TrimPrefix(claimName, "pvc/"),
		From: node, Directory: path.Clean(directory), To: strings.TrimPrefix(cmp.Or(flags.to, node), "node/"),
	}
	claim, err := cluster.PlanImport(ctx, found, job, flags.class)
	if err != nil {
		return err
	}
	holds, err := s.measureImport(ctx, found, job)
	if err != nil {
		return err
	}
	size := flags.size.Quantity
	if !command.Flag("size").Changed {
		size = *resource.NewQuantity((holds.Bytes*5/4>>30+1)<<30, resource.BinarySI)
	} else if size.Value() < max(holds.Bytes, 1) {
		return fmt.Errorf("%s holds %s, which --size %s is too small for", source, console.Bytes(holds.Bytes), flags.size.typed)
	}
	claim.Spec.Resources.Requests = v1.ResourceList{v1.ResourceStorage: size}
	s.Line(console.Plain, "This copies %s of node %s (%s in %d files) into the new claim %s/%s (%s, class %s) on node %s.",
		job.Directory, job.From, console.Bytes(holds.Bytes), holds.Files, job.Namespace, job.Claim, &size, *claim.Spec.StorageClassName, job.To)
	s.Line(console.Plain, "  The original stays as it is. What is written to it from now on may be missing from the copy.")
	if given, err := s.consent(command, "Go on?"); !given {
		return err
	}
	id, err := cluster.StartImport(ctx, job, claim)
	if err != nil {
		return err
	}
	if !flags.wait {
		s.Line(console.Plain, "The claim is Pending until the copy is done. Follow it with: kubectl anynode moves -n %s", s.namespace)
		return nil
	}
	return s.followImport(ctx, cluster, id, job)
}

func (s *session) measureImport(ctx context.Context, found *survey.Survey, job move.Import) (task.Size, error) {
	runner, err := s.runner(ctx, found, walkTimeout)
	if err != nil {
		return task.Size{}, err
	}
	_, end := s.Progress("Measuring "+job.Directory, 1)
	defer end()
	outcome, err := runner.Wait(ctx, dispatch.Job{Node: job.From, Key: "import", Task: task.Task{Estimate: &task.Source{Directory: job.Directory}}})
	if err != nil {
		return task.Size{}, fmt.Errorf("cannot read %s on node %s: %w", job.Directory, job.From, err)
	}
	return outcome.Size, nil
}

func (s *session) followImport(ctx context.Context, cluster *moving.Cluster, id string, job move.Import) error {
	err := s.poll(ctx, func() ([]moving.Row, bool, error) {
		entry, err := cluster.Imports.Get(ctx, id)
		if err != nil {
			return nil, apierrors.IsNotFound(err), err
		}
		return []moving.Row{moving.ImportRow(entry)}, false, nil
	})
	if err != nil {
		return err
	}
	pv, err := s.client.CoreV1().PersistentVolumes().Get(ctx, move.ImportedVolume(id), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return errors.New("the claim was deleted, so the import was undone")
	} else if err != nil {
		return err
	}
	s.Line(console.Good, "Claim %s/%s has the data, in %s on node %s.", job.Namespace, job.Claim, volume.PathOf(pv), job.To)
	return nil
}
